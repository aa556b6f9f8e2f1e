"""How the time and memory of a default fit on histories grow. Each fit has a process of its own."""

import argparse
import time

import numpy as np
import pandas as pd
from measuring import in_new_process, peak_memory

from sksets import SetTransformerClassifier, group_sets

N_KEYS, CUTOFFS = 500, [50.0, 75.0, 100.0]


def fit(n_rows: int = 50, n_levels: int = 300, n_candidates: int = 0, width: int = 0) -> np.ndarray:
    """CPU seconds, MiB added and MiB in all. `n_rows` is per key."""
    rng = np.random.default_rng(0)
    keys = np.arange(N_KEYS).repeat(n_rows)
    levels = np.array([f"item {level}" for level in range(n_levels)])
    rows = pd.DataFrame({"key": keys, "at": rng.uniform(0, 100, len(keys))})
    rows["item"] = pd.Categorical.from_codes(rng.permutation(len(keys)) % n_levels, levels)
    rows["amount"] = rng.gamma(2, 1, len(keys))
    if width:
        rows["vector"] = list(rng.standard_normal((len(keys), width), np.float32).astype("f2"))
    sets = pd.MultiIndex.from_product([range(N_KEYS), CUTOFFS], names=["key", "cutoff"])
    sets = sets.to_frame(index=False)
    if n_candidates:
        sets = sets.merge(pd.DataFrame({"item": levels[:n_candidates]}), how="cross")
    X = group_sets({"rows": rows}, "key", sets=sets, time="at", cutoff="cutoff")
    mean_amounts = rows.groupby("key")["amount"].mean().to_numpy()[sets["key"]]
    y = mean_amounts + rng.normal(0, mean_amounts.std(), len(sets)) > 2
    model = SetTransformerClassifier(random_state=0, n_jobs=1)
    SetTransformerClassifier(max_epochs=1, n_jobs=1).fit(np.eye(2), [0, 1])  # the imports
    with peak_memory() as memory:
        started = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - started
    return np.array([seconds, memory.added / 2**20, memory.peak / 2**20])


# What changes, and the arguments of `fit` before and after.
CHECKS = {
    "candidates": ((50, 300, 1), (50, 300, 20)),
    "rows": ((200, 300), (2000, 300)),
    "levels": ((4000, 100_000), (4000, 1_000_000)),
    "vectors": ((10, 300), (10, 300, 0, 1536)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="append", choices=list(CHECKS))
    for name in parser.parse_args().check or CHECKS:
        before, after = (in_new_process(fit, *arguments) for arguments in CHECKS[name])
        ratios = after / before
        print(
            f"{name} {CHECKS[name]}: {before[0]:.1f} to {after[0]:.1f} s ({ratios[0]:.1f} times); "
            f"{before[1]:.0f} to {after[1]:.0f} MiB added ({ratios[1]:.1f} times), "
            f"{after[2]:.0f} in all",
            flush=True,
        )


if __name__ == "__main__":
    main()
