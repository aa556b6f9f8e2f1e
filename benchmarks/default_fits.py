"""Seconds and scores of default fits on one device, and of the choices that "auto" makes there."""

import argparse
import platform
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import torch

import sksets
from sksets import ElementRegressor, SetTransformerRegressor

VARIANTS = [{}, {"precision": "float32"}, {"precision": "bfloat16"}, {"max_time": 5}]


def describe(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(
            f"torch {torch.__version__} sees no GPU. Use a Python with a CUDA build of torch, as "
            "in `path/to/python benchmarks/gpu_check.py`, or run the small form with --device cpu."
        )
    print(torch.cuda.get_device_name() if device == "cuda" else "No GPU")
    print(f"Python {platform.python_version()}, {platform.platform()}")
    print(*(f"{m.__name__} {m.__version__}" for m in (sksets, torch, sklearn, pd, np)), sep=", ")
    print(f"{torch.get_num_threads()} threads")


def problems(is_small: bool) -> Iterator[tuple[str, Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    n_sets = 100 if is_small else 4000
    for largest in (10, 100 if is_small else 500):
        X = [rng.standard_normal((n, 16), np.float32) for n in rng.integers(2, largest, n_sets)]
        yield f"Up to {largest} elements", X, np.array([(s[:, 0] * s[:, 1]).mean() for s in X])
    orders, tickets, _ = sksets.datasets.make_shop(n_sets // 4, random_state=0)
    months = pd.date_range("2023-06", "2024-10", freq="MS")
    labels = sksets.future_targets(orders, "customer", time="at", cutoffs=months, horizon="90D")
    tables = {"orders": orders, "tickets": tickets}
    X, y = sksets.group_sets(
        tables, "customer", sets=labels, target="target", time="at", cutoff="cutoff"
    )
    yield "Histories", X, y.astype(float)


def time_fit(title: str, model: Any, X: Any, y: np.ndarray) -> None:
    """It fits on the first four fifths, and scores the rest."""
    cut = len(y) * 4 // 5
    started = time.perf_counter()
    model.fit(X[:cut], y[:cut])
    fitted = time.perf_counter()
    score = model.score(X[cut:], y[cut:])
    print(
        f"{title}: fit {fitted - started:.1f} s, "
        f"predict {time.perf_counter() - fitted:.2f} s, R2 {score:.3f}\n"
        f"  {model.resolved_params_}\n  {model.path_weights_}",
        flush=True,
    )


def time_large_fits(device: str) -> None:
    """Of the size from which a GPU gets larger batches. A CPU only shows that the code runs."""
    n_sets, size = 100 if device == "cpu" else 125_000, 10
    values = np.random.default_rng(0).standard_normal((n_sets, size, 16), np.float32)
    products = values[..., 0] * values[..., 1]
    settings = {"device": device, "random_state": 0}
    of_sets = SetTransformerRegressor(**settings)
    time_fit(f"{n_sets:,} sets of {size}", of_sets, values, products.mean(1))

    rows = pd.DataFrame(values.reshape(-1, 16)).add_prefix("x")
    rows["key"] = rows.index // size
    gaps = products - products.mean(1, keepdims=True)
    time_fit(f"{len(rows):,} elements", ElementRegressor("key", **settings), rows, gaps.ravel())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--describe", action="store_true", help="only print the versions")
    parser.add_argument("--large", action="store_true", help="only fit the two large problems")
    args = parser.parse_args()
    if args.describe:
        return describe(args.device)
    if args.large:
        return time_large_fits(args.device)
    is_small = args.device == "cpu"
    tasks = list(problems(is_small))
    # The defaults come first, on every problem, in case the time runs out.
    for params in VARIANTS[:2] if is_small else VARIANTS:
        for name, X, y in tasks:
            model = SetTransformerRegressor(device=args.device, random_state=0, **params)
            time_fit(f"{name}, {params or 'defaults'}", model, X, y)


if __name__ == "__main__":
    main()
