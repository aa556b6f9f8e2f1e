"""Learn from labels on whole bags, then find the one element in each that decided its label."""

import numpy as np
from matplotlib import pyplot

from sksets import SetTransformerClassifier, plot
from sksets.datasets import make_key_element
from sksets.inspection import attention_weights, element_importance

X, y = make_key_element(1000, n_features=3, random_state=0)
model = SetTransformerClassifier(random_state=0, verbose=1).fit(X, y)

X_new, y_new, planted = make_key_element(300, n_features=3, return_positions=True, random_state=1)
print(f"Held-out accuracy: {model.score(X_new, y_new):.3f}")

positives, planted = X_new[y_new == 1], planted[y_new == 1]
effects = element_importance(model, positives)
for name, values in (("importance", effects), ("attention", attention_weights(model, positives))):
    found = np.mean([v.argmax() for v in values] == planted)
    print(f"The key element ranks first by {name} in {found:.0%} of the positive bags")

plot.importance_map(positives[0], effects[0]).set_title("One positive bag")
pyplot.savefig("key_element.png")
print("Wrote key_element.png")
