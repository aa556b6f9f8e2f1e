"""Score and CPU seconds of sksets and of its baselines, on tasks with cutoffs.

With --tables-of, the tasks are those that turn on items, and have baselines of their own. Every fit
runs on one thread. It needs LightGBM: ``pip install ".[benchmarks]"``.
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from history_baselines import BASELINES, windowed_features
from history_tasks import HistoryTask, history_folders
from item_baselines import ITEM_BASELINES, item_features
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from sksets import SetTransformerClassifier, SetTransformerRegressor, group_sets
from sksets._training import trainer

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
    model = estimator(random_state=seed, n_jobs=1, **params)
    stacks, calibrate = [], trainer.calibrate

    def noting_the_stack(net: Any, objective: Any, stack: Any, *args: Any) -> Any:
        stacks.append(copy.deepcopy(stack))  # before it is weighed against the networks
        return calibrate(net, objective, stack, *args)

    with patch.object(trainer, "calibrate", noting_the_stack):
        model.fit(X[task.train], y[task.train])

    def predict() -> np.ndarray:
        if task.kind == "regression":
            return model.predict(X[task.test])
        return model.predict_proba(X[task.test])[:, 1]

    def scores_alone() -> dict[str, float]:
        """Of the networks, of the first other path, and of all the others. It spoils the model."""
        (stack,) = stacks
        blends = {
            "networks": (1.0, {}, 0 * stack.shift),
            "all but networks": (0.0, stack.paths, stack.shift),
        }
        if len(stack.paths) > 1:
            first = dict(list(stack.paths.items())[:1])
            blends["first path"] = (0.0, first, stack.shift)
        scores = {f"share of {label}": share for label, share in model.path_weights_.items()}
        for name, blend in blends.items():
            model.net_.module_.set_blend(*copy.deepcopy(blend))
            scores[name] = task.score(predict())
        return scores

    vars(predict)["notes"] = scores_alone
    return predict


OURS = {
    "sksets": fit_sksets,
    "paper": partial(fit_sksets, architecture="paper"),
    "without text": partial(fit_sksets, text_features=None),
}


def timed(call: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    started = time.process_time()
    return call(*args), time.process_time() - started


def measure(folder: Path, lenders: Path | None, models: list[str], seeds: int) -> list[dict]:
    """Seconds run from the raw tables to the fitted model. The baselines take one seed."""
    task, records = HistoryTask.read(folder, lenders), []
    baselines: dict[str, Any] = BASELINES if lenders is None else ITEM_BASELINES
    make_features = windowed_features if lenders is None else item_features
    with threadpool_limits(1):
        features, preparing = timed(make_features, task) if set(models) - set(OURS) else (None, 0)
        for model in models:
            for seed in range(seeds if model in OURS else 1):
                if model in OURS:
                    predict, seconds = timed(OURS[model], task, seed)
                else:
                    predict, seconds = timed(baselines[model], task, features, seed)
                    seconds += preparing
                predicted = predict()
                record = {"task": task.name, "model": model, "seconds": seconds}
                record |= {"score": task.score(predicted), "log_loss": task.log_loss(predicted)}
                records.append(record | getattr(predict, "notes", dict)())
    return records


def report(results: pd.DataFrame, baselines: list[str]) -> None:
    scores, losses, seconds = (
        results.pivot_table(name, "task", "model", sort=False)
        for name in ("score", "log_loss", "seconds")
    )
    compared = {"sksets", *baselines} <= set(scores)
    if compared:
        scores["gain"] = scores["sksets"] - scores[baselines].max(axis=1)
        seconds["ratio"] = seconds["sksets"] / seconds["lightgbm"]
    print("Score", scores.round(4).to_string(), sep="\n")
    print("\nLog loss", losses.round(3).to_string(), sep="\n")
    print("\nCPU seconds", seconds.round(1).to_string(), sep="\n")
    ours = results[results["model"] == "sksets"].drop(columns=["model", "seconds", "log_loss"])
    print("\nEach path alone", ours.groupby("task").mean().round(3).to_string(), sep="\n")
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
    parser.add_argument("--tables-of", type=Path, help="the folder of tasks that lend their tables")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at once")
    args = parser.parse_args()
    baselines = list(BASELINES if args.tables_of is None else ITEM_BASELINES)
    jobs = (
        delayed(measure)(folder, args.tables_of, args.model or ["sksets", *baselines], args.seeds)
        for folder in history_folders(args.data, args.task)
    )
    by_task = Parallel(args.jobs, batch_size=1)(jobs)
    report(pd.DataFrame([record for records in by_task for record in records]), baselines)


if __name__ == "__main__":
    main()
