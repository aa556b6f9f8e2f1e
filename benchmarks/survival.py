"""Concordance, skill and CPU seconds of sksets and of three baselines, on times to an event.

A task's folder is like those of histories.py, with `event` and `duration` in place of `target`. One
with no tables borrows those of the task in --tables-of whose name starts alike. Every fit runs on
one thread. It needs ``pip install ".[benchmarks]"``.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from histories import timed
from history_baselines import windowed_features
from history_tasks import HistoryTask, history_folders
from joblib import Parallel, delayed
from sksurv.metrics import concordance_index_censored
from survival_baselines import BASELINES, Curves, kaplan_meier
from threadpoolctl import threadpool_limits

from sksets import SetTransformerClassifier, SetTransformerSurvival, group_sets

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the test sets' event times, at which curves are scored
FEW_SETS = 1000  # under which a score is the mean over all folds


def grouped(task: HistoryTask) -> tuple[Any, np.ndarray]:
    options = {"target": ["event", "duration"], "drop": "fold", "time": "time", "cutoff": "cutoff"}
    return group_sets(task.tables, "key", sets=task.sets, **options)


def fit_sksets(task: HistoryTask, test: np.ndarray, seed: int) -> tuple[Curves, np.ndarray]:
    X, y = grouped(task)
    model = SetTransformerSurvival(random_state=seed, n_jobs=1).fit(X[~test], y[~test])
    return (lambda times: model.predict_survival(X[test], times)), lambda: model.predict(X[test])


def fit_classifier(task: HistoryTask, test: np.ndarray, seed: int) -> None:
    """For its cost alone."""
    X, y = grouped(task)
    SetTransformerClassifier(random_state=seed, n_jobs=1).fit(X[~test], y[~test, 0])


def brier(curves: np.ndarray, y: np.ndarray, times: np.ndarray) -> float:
    """Weighted for censoring, and averaged over the times."""
    is_event, durations = y[:, :1] > 0, y[:, 1:]
    followed = kaplan_meier(np.column_stack([1 - y[:, 0], y[:, 1]]))
    has_failed, has_lasted = is_event & (durations <= times), durations > times
    errors = has_failed * curves**2 / followed(np.nextafter(durations, 0)).clip(min=1e-9)
    return float(np.mean(errors + has_lasted * (1 - curves) ** 2 / followed(times).clip(min=1e-9)))


def folds_of(folder: Path) -> list[int]:
    folds = pd.read_parquet(folder / "sets.parquet")["fold"]
    return np.unique(folds).tolist() if len(folds) < FEW_SETS else [0]


def measure(folder: Path, lenders: Path | None, fold: int, models: list[str], seed: int) -> list:
    task = HistoryTask.read(folder, None if (folder / "tables").exists() else lenders)
    y, test = task.sets[["event", "duration"]].to_numpy(float), task.sets["fold"].to_numpy() == fold
    times = np.quantile(y[test & (y[:, 0] > 0), 1], QUANTILES)
    of_no_model = brier(kaplan_meier(y[~test])(times), y[test], times)
    records = []

    def record(model: str, seconds: float, curves: Curves, risk: Callable | None = None) -> None:
        survival = curves(times)
        risks = risk() if risk else 1 - survival.mean(1)
        scores = {"concordance": concordance_index_censored(y[test, 0] > 0, y[test, 1], risks)[0]}
        scores["skill"] = 1 - brier(survival, y[test], times) / of_no_model
        records.append({"task": task.name, "model": model, "seconds": seconds} | scores)

    with threadpool_limits(1):
        if "sksets" in models:
            fitted, seconds = timed(fit_sksets, task, test, seed)
            record("sksets", seconds, *fitted)
        if "classifier" in models:
            seconds = timed(fit_classifier, task, test, seed)[1]
            records.append({"task": task.name, "model": "classifier", "seconds": seconds})
        if set(models) & set(BASELINES):
            sets = task.sets.drop(columns=["event", "duration"]).assign(target=0, fold=1 - test)
            features, preparing = timed(windowed_features, replace(task, sets=sets))
            for model in (name for name in models if name in BASELINES):
                curves, seconds = timed(BASELINES[model], features[~test], y[~test], features[test])
                record(model, preparing + seconds, curves)
    return records


def main() -> None:
    models = ["sksets", "classifier", *BASELINES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("--tables-of", type=Path, help="the folder of tasks that lend their tables")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=models, help="likewise")
    parser.add_argument("--seed", type=int, default=0, help="of sksets")
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    args = parser.parse_args()
    jobs = []
    for folder in history_folders(args.data, args.task):
        for fold in folds_of(folder):
            jobs.append(
                delayed(measure)(folder, args.tables_of, fold, args.model or models, args.seed)
            )
    results = pd.DataFrame(
        [row for rows in Parallel(args.jobs, batch_size=1)(jobs) for row in rows]
    )
    for name, digits in (("concordance", 4), ("skill", 4), ("seconds", 1)):
        table = results.pivot_table(name, "task", "model", sort=False)
        print(name.capitalize(), table.round(digits).to_string(), "", sep="\n")


if __name__ == "__main__":
    main()
