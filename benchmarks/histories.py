"""Score and CPU seconds of sksets and of three windowed baselines, on tasks with cutoffs.

Every fit runs on one thread. It needs LightGBM: ``pip install ".[benchmarks]"``.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from history_baselines import BASELINES, windowed_features
from history_tasks import HistoryTask, history_folders
from threadpoolctl import threadpool_limits

from sksets import SetTransformerClassifier, SetTransformerRegressor, group_sets

LEVEL = 0.005  # a smaller difference is noise


def fit_sksets(task: HistoryTask, seed: int, **params: Any) -> Callable[[], np.ndarray]:
    X, y = group_sets(
        task.tables,
        "key",
        sets=task.sets,
        target="target",
        drop="fold",
        time="time",
        cutoff="cutoff",
    )
    estimator = SetTransformerRegressor if task.kind == "regression" else SetTransformerClassifier
    model = estimator(random_state=seed, n_jobs=1, **params).fit(X[task.train], y[task.train])
    if task.kind == "regression":
        return partial(model.predict, X[task.test])
    return lambda: model.predict_proba(X[task.test])[:, 1]


OURS = {
    "sksets": fit_sksets,
    "paper": partial(fit_sksets, architecture="paper"),
    "without text": partial(fit_sksets, text_features=None),
}


def timed(call: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    started = time.process_time()
    return call(*args), time.process_time() - started


def measure(task: HistoryTask, models: list[str], seeds: int) -> Iterator[dict[str, Any]]:
    """Seconds run from the raw tables to the fitted model. The baselines take one seed."""
    features, preparing = timed(windowed_features, task) if set(models) - set(OURS) else (None, 0)
    for model in models:
        for seed in range(seeds if model in OURS else 1):
            if model in OURS:
                predict, seconds = timed(OURS[model], task, seed)
            else:
                predict, seconds = timed(BASELINES[model], task, features, seed)
                seconds += preparing
            predicted = predict()
            scores = {"score": task.score(predicted), "log_loss": task.log_loss(predicted)}
            yield {"task": task.name, "model": model, "seconds": seconds} | scores


def report(results: pd.DataFrame) -> None:
    scores, losses, seconds = (
        results.pivot_table(name, "task", "model", sort=False)
        for name in ("score", "log_loss", "seconds")
    )
    compared = {"sksets", *BASELINES} <= set(scores)
    if compared:
        scores["gain"] = scores["sksets"] - scores[list(BASELINES)].max(axis=1)
        seconds["ratio"] = seconds["sksets"] / seconds["lightgbm"]
    print("Score", scores.round(3).to_string(), sep="\n")
    print("\nLog loss", losses.round(3).to_string(), sep="\n")
    print("\nCPU seconds", seconds.round(1).to_string(), sep="\n")
    if compared:
        gain = scores["gain"]
        print(
            f"\nAgainst the best baseline: level or ahead on {(gain >= -LEVEL).sum()} of "
            f"{len(gain)}, mean gain {gain.mean():+.4f}, worst {gain.min():+.4f}. A fit costs "
            f"{np.exp(np.log(seconds['ratio']).mean()):.1f} times the features and LightGBM."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=[*OURS, *BASELINES], help="likewise")
    parser.add_argument("--seeds", type=int, default=1, help="fits of sksets per task")
    args = parser.parse_args()
    models, records = args.model or ["sksets", *BASELINES], []
    with threadpool_limits(1):
        for folder in history_folders(args.data, args.task):
            records += measure(HistoryTask.read(folder), models, args.seeds)
    report(pd.DataFrame(records))


if __name__ == "__main__":
    main()
