"""Classify digits given as points, and map which points speak for the predicted digit."""

from matplotlib import pyplot
from sklearn.model_selection import train_test_split

from sksets import SetTransformerClassifier, plot
from sksets.datasets import load_digit_points
from sksets.inspection import element_importance

X, y = load_digit_points()
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = SetTransformerClassifier(random_state=0, verbose=1).fit(X_train, y_train)
print(f"Held-out accuracy: {model.score(X_test, y_test):.3f}")

shown = X_test[:5]
figure, axes = pyplot.subplots(2, 3, figsize=(11, 7), layout="constrained")
for ax, points, effects, digit in zip(
    axes.flat, shown, element_importance(model, shown), model.predict(shown), strict=False
):
    plot.importance_map(points, effects[:, digit], columns=["x", "y"], ax=ax)
    ax.set(title=f"Predicted {digit}", aspect="equal", xlim=(-0.5, 7.5))
plot.training_curves(model, ax=axes.flat[-1])
figure.savefig("point_sets.png")
print("Wrote point_sets.png")
