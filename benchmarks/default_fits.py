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
from sksets import SetTransformerRegressor

VARIANTS = [{}, {"precision": "float32"}, {"precision": "bfloat16"}, {"max_time": 5}]


def describe(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(
            f"torch {torch.__version__} sees no GPU. Name a Python with a CUDA build of torch, as "
            "in `make gpu-check PYTHON=path/to/python`, or run the small form with DEVICE=cpu."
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--describe", action="store_true", help="only print the versions")
    args = parser.parse_args()
    if args.describe:
        return describe(args.device)
    is_small = args.device == "cpu"
    tasks = list(problems(is_small))
    # The defaults come first, on every problem, in case the time runs out.
    for params in VARIANTS[:2] if is_small else VARIANTS:
        for name, X, y in tasks:
            cut = len(y) * 4 // 5
            model = SetTransformerRegressor(device=args.device, random_state=0, **params)
            started = time.perf_counter()
            model.fit(X[:cut], y[:cut])
            fitted = time.perf_counter()
            score = model.score(X[cut:], y[cut:])
            print(
                f"{name}, {params or 'defaults'}: fit {fitted - started:.1f} s, "
                f"predict {time.perf_counter() - fitted:.2f} s, R2 {score:.3f}\n"
                f"  {model.resolved_params_}\n  {model.path_weights_}",
                flush=True,
            )


if __name__ == "__main__":
    main()
