"""How much energy does a chain of charged beads hold? Only their distances can tell."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.spatial.distance import pdist

from sksets import SetTransformerRegressor, group_sets

rng = np.random.default_rng(0)


def chain(number: int) -> pd.DataFrame:
    """It starts anywhere, heads any way, and bends at each bead."""
    size = rng.integers(8, 17)
    headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.9, size).cumsum()
    x, y = rng.normal(0, 10, (2, 1)) + np.cumsum([np.cos(headings), np.sin(headings)], axis=1)
    charge = rng.choice(["plus", "minus"], size)
    return pd.DataFrame({"chain": number, "x": x, "y": y, "charge": charge})


def energy(beads: pd.DataFrame) -> float:
    """Like charges repel, and unlike ones attract, if they are near."""
    signs = np.where(beads["charge"] == "plus", 1, -1)
    products = np.outer(signs, signs)[np.triu_indices(len(signs), 1)]
    return products @ np.exp(-np.square(pdist(beads[["x", "y"]])) / 4)


chains = [chain(number) for number in range(1000)]
X, y = group_sets(pd.concat(chains), by="chain"), np.array(list(map(energy, chains)))
models = {
    "Plain columns": SetTransformerRegressor(random_state=0),
    "With coordinates": SetTransformerRegressor(
        coordinates=["x", "y"], rotation_invariant=True, random_state=0
    ),
}

figure, (shown, *axes) = pyplot.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
shown.plot(chains[0]["x"], chains[0]["y"], color="grey")
for charge, beads in chains[0].groupby("charge"):
    shown.plot("x", "y", "o", data=beads, label=charge, markersize=10)
shown.set(title=f"One set, of energy {y[0]:.1f}", xticks=[], yticks=[])
shown.set_aspect("equal", "datalim")
shown.legend()
for ax, (name, model) in zip(axes, models.items(), strict=True):
    predicted = model.fit(X[200:], y[200:]).predict(X[:200])
    title = f"{name}: error {np.abs(predicted - y[:200]).mean():.2f}"
    ax.plot(y[:200], predicted, ".")
    ax.axline((0, 0), slope=1, color="grey", linewidth=1)
    ax.set(title=title, xlabel="True energy", ylabel="Predicted, held out")
    print(title)
figure.savefig("shapes.png")
print("Wrote shapes.png")
