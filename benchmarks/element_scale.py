"""The time and memory that default models with coordinates take to predict one large set."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from measuring import peak_memory
from scipy.spatial.distance import pdist

from sksets import DataWarning, ElementClassifier, SetTransformerRegressor, group_sets


def clouds(n_sets: int, size: int) -> pd.DataFrame:
    """Points at the same density, whatever the size."""
    points = np.random.default_rng(0).random((n_sets * size, 3)) * size ** (1 / 3)
    return pd.DataFrame(points, columns=["x", "y", "z"]).assign(key=np.arange(len(points)) // size)


def measure(name: str, predict: Callable[[pd.DataFrame], Any]) -> None:
    seconds = []
    for size in (10_000, 100_000):
        table = clouds(1, size)
        with peak_memory() as memory:
            started = time.process_time()
            predict(table)
            seconds.append(time.process_time() - started)
    print(
        f"{name}: 100,000 points take {seconds[1]:.0f} s, {seconds[1] / seconds[0]:.1f} times what "
        f"10,000 do (target: 15), and {memory.peak / 2**30:.2f} GiB in all (target: 2)."
    )


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)  # of the sizes, which are unlike those of training
    settings = {"coordinates": ["x", "y", "z"], "random_state": 0, "n_jobs": 1}

    X = group_sets(clouds(300, 40), "key")
    crowding = [np.exp(-pdist(X[j][["x", "y", "z"]])).sum() for j in range(len(X))]
    of_sets = SetTransformerRegressor(rotation_invariant=True, **settings).fit(X, crowding)
    measure("Whole sets", lambda table: of_sets.predict(group_sets(table, "key")))

    table = clouds(30, 200)
    is_high = table["z"] > table.groupby("key")["z"].transform("median")
    measure("Elements", ElementClassifier("key", **settings).fit(table, is_high).predict)


if __name__ == "__main__":
    main()
