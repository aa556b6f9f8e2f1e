"""What it costs to name a column as `time` when it says nothing: the score without it, and with.

DATA is the folder of `accuracy.py`, and GENERATORS the file of `rare_elements.py`.
"""

import argparse
import runpy
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from tasks import Task

from sksets import SetTransformerClassifier, SetTransformerRegressor, group_sets


class Problem(NamedTuple):
    elements: pd.DataFrame  # with a `set_id` from zero
    y: np.ndarray
    is_test: np.ndarray


def real(folder: Path) -> Problem:
    task = Task.read(folder)
    position = pd.Index(task.targets["set_id"]).get_indexer(task.elements["set_id"])
    is_test = task.targets["fold"].to_numpy() == 0
    return Problem(task.elements.assign(set_id=position), task.y, is_test)


def baskets() -> Problem:
    """1,500 baskets to train on, of five from 200 products whose values add up."""
    rng = np.random.default_rng(0)
    products = rng.integers(200, size=(2000, 5))
    elements = {"set_id": np.arange(2000).repeat(5), "product": [f"p{p}" for p in products.flat]}
    y = rng.normal(size=200)[products].sum(1)
    return Problem(pd.DataFrame(elements), y, np.arange(2000) >= 1500)


def patches(generators: str) -> Problem:
    (train, y, _), (test, y_test, _) = runpy.run_path(generators)["patches"]()
    sets = train + test
    owners = np.arange(len(sets)).repeat([len(one) for one in sets])
    elements = pd.DataFrame({"set_id": owners, "patch": list(np.concatenate(sets))})
    return Problem(elements, np.append(y, y_test), np.arange(len(sets)) >= len(train))


def measure(name: str, make: Any, has_time: bool) -> dict[str, Any]:
    elements, y, is_test = make()
    sets = pd.DataFrame({"set_id": range(len(y))})
    if has_time:
        elements = elements.assign(when=np.random.default_rng(1).uniform(0, 100, len(elements)))
    X = group_sets(elements, "set_id", sets=sets, time="when" if has_time else None)
    estimator = SetTransformerRegressor if y.dtype.kind == "f" else SetTransformerClassifier
    started = time.process_time()
    model = estimator(random_state=0, n_jobs=1).fit(X[~is_test], y[~is_test])
    seconds = time.process_time() - started
    if len(np.unique(y)) == 2:
        score = roc_auc_score(y[is_test], model.decision_function(X[is_test]))
    else:
        score = model.score(X[is_test], y[is_test])
    return {
        "task": name,
        "time": has_time,
        "score": score,
        "seconds": seconds,
    } | model.path_weights_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("generators")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    args = parser.parse_args()
    tasks = {name: partial(real, args.data / name) for name in ("mnist_points", "corel20")}
    tasks |= {"patches": partial(patches, args.generators), "baskets": partial(baskets)}
    jobs = (
        delayed(measure)(name, tasks[name], has_time)
        for name in args.task or tasks
        for has_time in (False, True)
    )
    print(pd.DataFrame(Parallel(args.jobs, batch_size=1)(jobs)).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
