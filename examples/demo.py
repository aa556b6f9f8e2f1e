"""Learn handwritten digits from their inked pixels: sets of different sizes."""

import time

from sklearn.model_selection import train_test_split

from sksets import SetTransformerClassifier
from sksets.datasets import load_digit_points

X, y = load_digit_points()
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(X_train)

started = time.perf_counter()
model = SetTransformerClassifier(random_state=0, verbose=1).fit(X_train, y_train)
print(f"Trained in {time.perf_counter() - started:.0f} s")
print(f"Held-out accuracy: {model.score(X_test, y_test):.3f}")
