"""Store small models in the current format, for every later version to open in its tests.

Run it in the environment of `make test-oldest`: numpy reads older pickles, but not newer ones.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import sksets
from sksets._estimators.fitted import FORMAT_VERSION


def main() -> None:
    folder = Path(__file__).parents[1] / "tests" / "fixtures" / f"models_v{FORMAT_VERSION}"
    folder.mkdir()  # fails if it exists, since old fixtures must never change
    orders, customers = sksets.datasets.make_orders(60, as_tables=True, random_state=0)
    orders["amount"] *= 10.0 ** orders["category"].factorize()[0]  # so it is scaled by level
    orders = pd.concat([orders, orders[:20]])[
        ["customer", "ordered_at", "category", "amount", "rating"]
    ]
    X, y = sksets.group_sets(orders, by="customer", sets=customers, target="churned")
    X[:20].save(folder / "sets")
    statistics = sksets.preprocessing.SetStatistics().fit(X)
    (folder / "statistics.pickle").write_bytes(
        pickle.dumps((statistics, X[:20], statistics.transform(X[:20])), protocol=4)
    )
    small = {"dim_hidden": 4, "num_heads": 2, "n_estimators": 2, "max_epochs": 8, "lr": 0.03}
    small |= {"validation_fraction": 0.3, "random_state": 0}
    classifier, regressor = sksets.SetTransformerClassifier, sksets.SetTransformerRegressor
    sizes = np.c_[X.sizes, X.sizes % 2]
    models = {
        "classes": (classifier(**small), np.array(["stayed", "left"])[y], "predict_proba"),
        "labels": (
            classifier(architecture="paper", block="isab", **small),
            sizes > 0,
            "predict_proba",
        ),
        "rates": (regressor(loss="poisson", block="isab", **small), sizes, "predict"),
        "quantile": (regressor(loss="quantile", architecture="paper", **small), X.sizes, "predict"),
        "encoder": (
            sksets.SetTransformerEncoder(2, block="isab", **small),
            X.sizes / 3,
            "transform",
        ),
    }
    for name, (model, target, method) in models.items():
        sksets.save(model.fit(X, target), folder / f"{name}.sksets")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        (folder / f"{name}.json").write_text(json.dumps(getattr(model, method)(X[:20]).tolist()))


if __name__ == "__main__":
    main()
