"""What explanations by column cost on long histories, with a default classifier on one thread."""

import time

import numpy as np
import pandas as pd
from measuring import in_new_process, peak_memory

from sksets import SetArray, SetTransformerClassifier, group_sets
from sksets.inspection import explain

TODAY = pd.Timestamp("2025-01-01")
SHARES = {"orders": 0.6, "visits": 0.3, "tickets": 0.1}  # of a set's rows


def histories(sizes: np.ndarray) -> tuple[SetArray, np.ndarray]:
    """Three tables of three columns each, and two set-level features."""
    rng, tables = np.random.default_rng(0), {}
    levels = rng.uniform(10, 50, len(sizes))
    for name, share in SHARES.items():
        key = np.arange(len(sizes)).repeat(np.ceil(share * sizes).astype(int))
        at = TODAY - pd.to_timedelta(rng.integers(1, 10**6, len(key)), unit="min")
        kind = rng.choice(list("abcdefgh"), len(key))
        amount = levels[key] * rng.lognormal(0, 0.5, len(key))
        tables[name] = pd.DataFrame({"key": key, "at": at, "kind": kind, "amount": amount})
    sets = pd.DataFrame({"key": range(len(sizes)), "age": rng.uniform(18, 80, len(sizes))})
    sets["plan"] = rng.choice(["basic", "plus"], len(sizes))
    X = group_sets(tables, "key", sets=sets, time="at", cutoff=TODAY)
    return X, levels + rng.normal(0, 5, len(sizes)) > 30


def measure(typical_size: int) -> str:
    sizes = np.random.default_rng(0).integers(typical_size // 2, 3 * typical_size // 2, 600)
    unlike_training = ["far_sizes", "changed_rows", "stale_table"]  # as larger sets are
    model = SetTransformerClassifier(random_state=0, n_jobs=1, allow=unlike_training).fit(
        *histories(sizes)
    )

    def seconds(sizes: np.ndarray) -> float:
        X = histories(sizes)[0]
        started = time.process_time()
        explain(model, X, by="column")
        return time.process_time() - started

    one, many = seconds(np.array([500])), seconds(np.full(200, 500))
    with peak_memory() as memory:
        huge = seconds(np.array([300_000]))
    return (
        f"Trained on sets of about {typical_size}: one set of 500 rows takes {one:.2f} s (target: "
        f"2), and 200 take {many / one:.0f} times that (target: 50). One of 300,000 takes "
        f"{huge:.0f} s (target: 60) and {memory.peak / 2**30:.1f} GiB in all (target: 2)."
    )


def main() -> None:
    for typical_size in (20, 500):
        print(in_new_process(measure, typical_size), flush=True)


if __name__ == "__main__":
    main()
