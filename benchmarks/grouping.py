"""Time and memory of group_sets, as ratios to pandas' groupby().mean() and the table's size.

Run it as ``python benchmarks/grouping.py``. It exits with 1 if a target is missed.
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from sksets import group_sets

TIME_TARGETS = {"sorted": 2.0, "shuffled": 3.0}
MEMORY_TARGET = 2.0


def make_table(args: argparse.Namespace, order: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    keys = rng.integers(args.keys, size=args.rows)
    if order == "sorted":
        keys.sort()
    columns = {f"x{j}": rng.random(args.rows, dtype=args.dtype) for j in range(args.columns)}
    return pd.DataFrame({"key": keys, **columns})


def group_means(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("key").mean()


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def peak_bytes(call: Callable[[], object]) -> int:
    """Return the most that the call adds, its result included. numpy and pandas report theirs."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=4)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float64")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    print(f"{args.rows:,} rows, {args.keys:,} keys, {args.columns} {args.dtype} columns")
    print("keys      groupby  group_sets  time (target)  memory (target)")
    missed = False
    for order, time_target in TIME_TARGETS.items():
        table = make_table(args, order)
        calls = partial(group_means, table), partial(group_sets, table, by="key")
        # Alternating the two spreads any noise from the machine over both.
        theirs, ours = np.min([list(map(cpu_seconds, calls)) for _ in range(args.repeats)], axis=0)
        memory = peak_bytes(calls[1]) / table.memory_usage(deep=True).sum()
        missed |= ours / theirs > time_target or memory > MEMORY_TARGET
        print(
            f"{order:8} {theirs:6.2f} s  {ours:8.2f} s  {ours / theirs:5.2f}x ({time_target}x)"
            f"  {memory:7.2f}x ({MEMORY_TARGET}x)"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
