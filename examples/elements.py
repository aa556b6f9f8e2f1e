"""Which shape does each point belong to? Only the other points of its picture can tell."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

from sksets import ElementClassifier

rng = np.random.default_rng(0)


def picture(number: int) -> pd.DataFrame:
    """A ring, a line and some stray points, each anywhere."""
    angles, way = rng.uniform(0, 2 * np.pi, 18), rng.normal(size=2)
    ring = rng.uniform(0.6, 1) * np.column_stack([np.cos(angles), np.sin(angles)])
    line = rng.uniform(-1.5, 1.5, (14, 1)) * way / np.linalg.norm(way)
    shapes = {"ring": ring + rng.uniform(-2, 2, 2), "line": line + rng.uniform(-2, 2, 2)}
    shapes["stray"] = rng.uniform(-3, 3, (6, 2))
    parts = [pd.DataFrame(xy, columns=["x", "y"]).assign(shape=name) for name, xy in shapes.items()]
    return pd.concat(parts).assign(picture=number)


table = pd.concat(map(picture, range(700)), ignore_index=True)
y, is_test = table.pop("shape"), table["picture"] < 100
model = ElementClassifier("picture", coordinates=["x", "y"], random_state=0)
model.fit(table[~is_test], y[~is_test])
print(f"Held-out accuracy: {model.score(table[is_test], y[is_test]):.3f}")

shown = table[table["picture"] < 3]
shown = shown.assign(predicted=model.predict(shown))
figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, (_, points) in zip(axes, shown.groupby("picture"), strict=True):
    for name in model.classes_:
        ax.plot("x", "y", "o", data=points[points["predicted"] == name], label=name)
    wrong = points[points["predicted"] != y[points.index]]
    ax.plot("x", "y", "kx", data=wrong, label="wrong")
    ax.set(aspect="equal", xlim=(-3.3, 3.3), ylim=(-3.3, 3.3), xticks=[], yticks=[])
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right", title="Predicted")
figure.savefig("elements.png")
print("Wrote elements.png")
