"""The time and memory that a default model with coordinates takes to predict one large set."""

import time
import warnings

import numpy as np
import pandas as pd
from measuring import peak_memory

from sksets import DataWarning, ElementClassifier


def clouds(n_sets: int, size: int) -> pd.DataFrame:
    """Points at the same density, whatever the size."""
    points = np.random.default_rng(0).random((n_sets * size, 3)) * size ** (1 / 3)
    return pd.DataFrame(points, columns=["x", "y", "z"]).assign(key=np.arange(len(points)) // size)


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)  # of the sizes, which are unlike those of training
    table, seconds = clouds(30, 200), []
    is_high = table["z"] > table.groupby("key")["z"].transform("median")
    model = ElementClassifier("key", coordinates=["x", "y", "z"], random_state=0, n_jobs=1)
    model.fit(table, is_high)
    for size in (10_000, 100_000):
        table = clouds(1, size)
        with peak_memory() as memory:
            started = time.process_time()
            model.predict(table)
            seconds.append(time.process_time() - started)
    print(
        f"100,000 points take {seconds[1]:.0f} s, {seconds[1] / seconds[0]:.1f} times what 10,000 "
        f"do (target: 15), and {memory.peak / 2**30:.2f} GiB in all (target: 2)."
    )


if __name__ == "__main__":
    main()
