"""Errors and CPU seconds on sets that have a shape, and those of two baselines on distances.

Each task is a folder as in `accuracy.py`, and its columns `x`, `y` and `z` are the coordinates. The
score is the mean absolute error, or for classes the accuracy. Every fit runs on one thread. It
needs LightGBM: ``pip install ".[benchmarks]"``.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from accuracy import fit_sksets
from histories import timed
from scipy.spatial.distance import pdist
from scipy.stats import gmean
from sklearn.linear_model import RidgeCV
from tasks import Split, Task, task_folders

HERE = Path(__file__).resolve().parent
_CENTRES = np.linspace(1 / 6, 1 / 0.9, 24)  # of the inverse distances, which suit ångströms
Predict = Callable[[], np.ndarray]


def axes_of(task: Task) -> list[str]:
    return [name for name in "xyz" if name in task.elements]


def with_coordinates(task: Task, split: Split, seed: int, **params: Any) -> Predict:
    return fit_sksets(task, split, seed, coordinates=axes_of(task), **params)


def histograms(task: Task) -> np.ndarray:
    """The count of each kind, and for each two kinds a soft histogram of the inverse distances."""
    kinds, names = pd.factorize(task.elements["element"])
    points = task.elements[axes_of(task)].to_numpy(float)
    rows_of, found = task.elements.groupby("set_id").indices, []
    for rows in map(rows_of.get, task.targets["set_id"]):
        pairs = np.sort(kinds[rows][np.array(np.triu_indices(len(rows), 1))], axis=0)
        gaps = (1 / pdist(points[rows])[:, None] - _CENTRES) / (_CENTRES[1] - _CENTRES[0])
        sums = np.zeros((len(names), len(names), len(_CENTRES)))
        np.add.at(sums, tuple(pairs), np.exp(-np.square(gaps) / 2))
        counts = np.bincount(kinds[rows], minlength=len(names))
        found.append(np.append(counts, sums[np.triu_indices(len(names))]))
    return np.array(found)


def on_histograms(task: Task, split: Split, model: Any) -> Predict:
    features = histograms(task)
    model.fit(features[split.train], task.y[split.train])
    return partial(model.predict, features[split.test])


def fit_lightgbm(task: Task, split: Split, seed: int) -> Predict:
    from lightgbm import LGBMRegressor

    settings = {"n_estimators": 400, "num_leaves": 15, "learning_rate": 0.05}
    model = LGBMRegressor(**settings, random_state=seed, n_jobs=1, verbose=-1)
    return on_histograms(task, split, model)


def fit_ridge(task: Task, split: Split, seed: int) -> Predict:
    return on_histograms(task, split, RidgeCV(np.logspace(-6, 3, 19)))


invariant = partial(with_coordinates, rotation_invariant=True)
MODELS = {
    "invariant": invariant,
    "plain columns": fit_sksets,
    "LightGBM": fit_lightgbm,
    "ridge": fit_ridge,
    "coordinates": with_coordinates,
    "coordinates, no blocks": partial(with_coordinates, num_blocks=0),
    "invariant, no blocks": partial(invariant, num_blocks=0),
    "invariant, ten minutes": partial(invariant, max_time=600),
}
_DEFAULT_MODELS = list(MODELS)[:4]


def measure(folder: str, model: str, seed: int) -> dict[str, float]:
    """The means over the folds."""
    task, records = Task.read(Path(folder)), []
    for split in task.splits():
        predict, seconds = timed(MODELS[model], task, split, seed)
        if task.kind == "regression":
            score = np.abs(predict() - task.y[split.test]).mean()
        else:
            score = task.score(split.test, predict())
        records.append({"score": score, "seconds": seconds} | getattr(predict, "notes", {}))
    return pd.DataFrame(records).mean().to_dict()


def run(args: argparse.Namespace, job: tuple[Path, str]) -> dict[str, Any]:
    """In a process of its own, as the plain columns may be another checkout's."""
    folder, model = job
    checkout = args.against if model == "plain columns" else HERE.parent
    call = f"g.measure({str(folder)!r}, {model!r}, {args.seed})"
    command = [sys.executable, "-P", "-c", f"import geometry as g; print(g.json.dumps({call}))"]
    paths = os.pathsep.join([str(checkout), str(HERE)])
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return {"task": folder.name, "model": model} | json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=list(MODELS), help="likewise")
    parser.add_argument("--against", type=Path, default=HERE.parent, help="for the plain columns")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    args = parser.parse_args()
    jobs = product(task_folders(args.data, args.task), args.model or _DEFAULT_MODELS)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pd.DataFrame(pool.map(partial(run, args), jobs))
    print(results.round(3).to_string(index=False, na_rep=""))
    seconds = results.pivot_table("seconds", "task", "model")
    if {"invariant", "plain columns"} <= set(seconds):
        ratio = gmean(seconds["invariant"] / seconds["plain columns"])
        print(f"\nA fit costs {ratio:.1f} times that on plain columns (target: 6).")


if __name__ == "__main__":
    main()
