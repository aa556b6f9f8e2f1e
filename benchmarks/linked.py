"""Score, CPU seconds and memory of sksets and of its baselines, on tables with several keys.

Seconds run from the raw tables to the predictions of the test sets, on one thread. With --scale, it
needs no data, and shows how the cost of sksets grows. It needs Linux, and the baselines need
LightGBM: ``pip install ".[benchmarks]"``.
"""

import argparse
import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from history_tasks import HistoryTask, history_folders
from linked_baselines import LINKED_BASELINES
from measuring import in_new_process, peak_memory
from threadpoolctl import threadpool_limits

from sksets import SetTransformerClassifier, SetTransformerRegressor, group_sets

LEVEL = 0.005  # a smaller difference is noise
N_ROWS, N_SETS, GROWTH = 100_000, 20_000, 10  # of --scale
N_SHOPS, N_DAYS = 5, 365  # which do not grow, so that each shop's history does


def grouped(task: HistoryTask) -> tuple[Any, np.ndarray]:
    return group_sets(
        task.tables,
        task.by,
        sets=task.sets,
        target="target",
        drop="fold",
        time="time",
        cutoff="cutoff",
    )


def fitted(task: HistoryTask, X: Any, y: np.ndarray, seed: int) -> Any:
    estimator = SetTransformerRegressor if task.kind == "regression" else SetTransformerClassifier
    return estimator(random_state=seed, n_jobs=1).fit(X[task.train], y[task.train])


def predicted(task: HistoryTask, model: Any, X: Any) -> np.ndarray:
    if task.kind == "regression":
        return model.predict(X[task.test])
    return model.predict_proba(X[task.test])[:, 1]


def sksets(task: HistoryTask, seed: int) -> np.ndarray:
    X, y = grouped(task)
    return predicted(task, fitted(task, X, y, seed), X)


MODELS = {"sksets": sksets, **LINKED_BASELINES}


def finish_imports(model: str) -> None:
    """Both sides import some libraries on first use, which is no cost of a task."""
    if model == "sksets":
        SetTransformerClassifier(max_epochs=1, n_jobs=1).fit(np.eye(2), [0, 1])
    else:
        importlib.import_module("lightgbm")


def measure(folder: Path, model: str, seed: int) -> dict[str, Any]:
    """The memory is the peak of the whole process, with the imports and the raw tables."""
    task = HistoryTask.read(folder)
    finish_imports(model)
    with threadpool_limits(1):
        started = time.process_time()
        predictions = MODELS[model](task, seed)
        seconds = time.process_time() - started
    kibibytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    record = {"task": task.name, "model": model, "score": task.score(predictions)}
    return record | {"seconds": seconds, "GiB": kibibytes / 2**20}


def report(results: pd.DataFrame) -> None:
    scores, seconds, memory = (
        results.pivot_table(name, "task", "model", sort=False)
        for name in ("score", "seconds", "GiB")
    )
    baselines = [name for name in LINKED_BASELINES if name in scores]
    compared = {"sksets", "lightgbm"} <= set(scores)
    if compared:
        scores["gain"] = scores["sksets"] - scores[baselines].max(axis=1)
        seconds["ratio"] = seconds["sksets"] / seconds["lightgbm"]
    print("Score", scores.round(4).to_string(), sep="\n")
    print("\nCPU seconds", seconds.round(1).to_string(), sep="\n")
    print("\nPeak memory in GiB", memory.round(2).to_string(), sep="\n")
    if compared:
        gain = scores["gain"]
        print(
            f"\nAgainst the best of {baselines}: level or ahead on {(gain >= -LEVEL).sum()} of "
            f"{len(gain)}, mean gain {gain.mean():+.4f}, worst {gain.min():+.4f}. It costs "
            f"{np.exp(np.log(seconds['ratio']).mean()):.1f} times the features and LightGBM."
        )


def synthetic_task(n_rows: int, n_sets: int) -> HistoryTask:
    """Three tables with `n_rows` in all: of many customers, some products and a few busy shops.

    Each key has a level that its rows show through noise. The target follows the three levels' sum.
    """
    rng = np.random.default_rng(0)
    keys = {
        "customer": ("key", n_sets // 4),
        "product": ("key_product", n_sets // 100),
        "shop": ("key_shop", N_SHOPS),
    }
    cutoffs = rng.uniform(N_DAYS / 4, N_DAYS, n_sets)
    sets, tables, logits = pd.DataFrame({"cutoff": _timestamps(cutoffs)}), {}, np.zeros(n_sets)
    for name, (key, n_keys) in keys.items():
        levels = rng.standard_normal(n_keys)
        owners = rng.integers(n_keys, size=n_rows // len(keys))
        tables[name] = pd.DataFrame(
            {
                key: owners,
                "time": _timestamps(rng.uniform(0, N_DAYS, len(owners))),
                "amount": rng.normal(levels[owners]),
                "channel": rng.choice(["app", "phone", "store", "web"], len(owners)),
            }
        )
        sets[key] = rng.integers(n_keys, size=n_sets)
        logits += levels[sets[key]]
    sets["target"] = (logits > rng.logistic(size=n_sets)).astype(int)
    sets["fold"] = (cutoffs < np.quantile(cutoffs, 0.75)).astype(int)
    return HistoryTask("synthetic", tables, sets)


def _timestamps(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D").round("s")


def measure_steps(n_rows: int, n_sets: int) -> tuple[pd.DataFrame, float]:
    """Each step's CPU seconds and its peak MiB over those of the imports, and the score."""
    finish_imports("sksets")
    with peak_memory() as imports:
        task, costs = synthetic_task(n_rows, n_sets), {}

    def step(name: str, call: Callable[..., Any], *args: Any) -> Any:
        with peak_memory() as memory:
            started = time.process_time()
            result = call(task, *args)
            seconds = time.process_time() - started
        peak = max(memory.peak, memory.before)  # a quick step may end before it is sampled
        costs[name] = {"seconds": seconds, "MiB": (peak - imports.before) / 2**20}
        return result

    with threadpool_limits(1):
        X, y = step("grouping", grouped)
        model = step("fitting", fitted, X, y, 0)
        predictions = step("predicting", predicted, model, X)
    return pd.DataFrame(costs).T, task.score(predictions)


def report_scale() -> None:
    small, small_score = in_new_process(measure_steps, N_ROWS, N_SETS)
    large, large_score = in_new_process(measure_steps, GROWTH * N_ROWS, GROWTH * N_SETS)
    costs = pd.concat({"1x": small, f"{GROWTH}x": large, "ratio": large / small}, axis=1)
    print(f"1x is {N_ROWS:,} rows and {N_SETS:,} sets. The target for each ratio is 12.")
    print(costs.round(2).to_string())
    print(f"AUC {small_score:.3f} and {large_score:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("data", type=Path, nargs="?", help="a folder with one folder per task")
    mode.add_argument("--scale", action="store_true", help="ten times the rows and the sets")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=list(MODELS), help="likewise")
    parser.add_argument("--seeds", type=int, default=1, help="fits of sksets per task")
    args = parser.parse_args()
    if args.scale:
        report_scale()
        return
    records = [
        in_new_process(measure, folder, model, seed)
        for folder in history_folders(args.data, args.task)
        for model in args.model or MODELS
        for seed in range(args.seeds if model == "sksets" else 1)
    ]
    report(pd.DataFrame(records))


if __name__ == "__main__":
    main()
