"""Score and CPU seconds of the estimators of elements, and of two baselines with context features.

Each file of the folder is a task, with `set_id`, features, `target` and `fold`. Fold 0 is the test.
Every fit runs on one thread. It needs LightGBM: ``pip install ".[benchmarks]"``.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from histories import timed
from joblib import Parallel, delayed
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sksets import ElementClassifier, ElementRegressor

COORDINATES = ("x", "y", "z")  # a task that has such columns is also run with them as coordinates
Predict = Callable[[], np.ndarray]  # a value or a probability for each test row


@dataclass
class Task:
    X: pd.DataFrame
    y: np.ndarray
    folds: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Task":
        table = pd.read_parquet(path)
        y, folds = table.pop("target").to_numpy(), table.pop("fold").to_numpy()
        return cls(table, y, folds)

    @property
    def kind(self) -> str:
        if self.y.dtype.kind == "f":
            return "regression"
        return (
            "choice"
            if (self.X.assign(y=self.y).groupby("set_id")["y"].sum() == 1).all()
            else "binary"
        )

    def score(self, predicted: np.ndarray) -> float:
        """R², AUC, or the log loss of the chosen rows."""
        y = self.y[self.folds == 0]
        if self.kind == "choice":
            return float(-np.log(predicted[y == 1]).mean())
        return float((r2_score if self.kind == "regression" else roc_auc_score)(y, predicted))

    def softmax(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        sets = pd.factorize(self.X["set_id"][rows])[0]
        odds = np.exp(scores - scores.max())
        return odds / np.bincount(sets, odds)[sets]


def fit_sksets(task: Task, seed: int, **params: Any) -> Predict:
    test = task.folds == 0
    if task.kind == "regression":
        model = ElementRegressor("set_id", random_state=seed, n_jobs=1, **params)
        return partial(model.fit(task.X[~test], task.y[~test]).predict, task.X[test])
    params["one_per_set"] = task.kind == "choice"
    model = ElementClassifier("set_id", random_state=seed, n_jobs=1, **params)
    model.fit(task.X[~test], task.y[~test])
    return lambda: model.predict_proba(task.X[test])[:, 1]


def context_features(X: pd.DataFrame) -> pd.DataFrame:
    """The set's size, and for each number its rank in the set and its gaps to three statistics."""
    numbers = X.drop(columns="set_id").select_dtypes("number")
    by_set = numbers.groupby(X["set_id"])
    gaps = (numbers - by_set.transform(name) for name in ("mean", "min", "max"))
    levels = pd.get_dummies(X.drop(columns=["set_id", *numbers]).assign(any="level"))
    parts = [numbers, by_set.rank(), *gaps, by_set.transform("size"), levels]
    return pd.concat(parts, axis=1, ignore_index=True).astype(np.float32)


def fit_context(task: Task, seed: int) -> Predict:
    """LightGBM, which stops early on fold 1 and is then fitted again."""
    import lightgbm

    features, test, inner = context_features(task.X).to_numpy(), task.folds == 0, task.folds > 1
    objective = "regression" if task.kind == "regression" else "binary"
    params = {"objective": objective, "learning_rate": 0.05, "feature_fraction": 0.5, "seed": seed}
    params |= {"num_threads": 1, "verbose": -1}

    def data(rows: np.ndarray) -> Any:
        return lightgbm.Dataset(features[rows], task.y[rows])

    stop = [lightgbm.early_stopping(50, verbose=False)]
    trial = lightgbm.train(params, data(inner), 2000, [data(task.folds == 1)], callbacks=stop)
    model = lightgbm.train(params, data(~test), trial.best_iteration)
    if task.kind == "choice":
        return lambda: task.softmax(model.predict(features[test], raw_score=True), test)
    return partial(model.predict, features[test])


def fit_linear(task: Task, seed: int) -> Predict:
    """Ridge or logistic regression, or for a choice a conditional logit."""
    table, test = context_features(task.X), task.folds == 0
    features = StandardScaler().fit_transform(table.fillna(table.mean()).astype(float))
    train, y = features[~test], task.y[~test]
    if task.kind == "regression":
        return partial(RidgeCV(np.logspace(-1, 4, 11)).fit(train, y).predict, features[test])
    if task.kind == "binary":
        model = LogisticRegression(C=0.1, max_iter=1000).fit(train, y)
        return lambda: model.predict_proba(features[test])[:, 1]

    def cost(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        chances = task.softmax(train @ slopes, ~test)
        return slopes @ slopes / 2 - np.log(chances[y == 1]).sum(), slopes + (chances - y) @ train

    slopes = minimize(cost, np.zeros(train.shape[1]), jac=True, method="L-BFGS-B").x
    return partial(task.softmax, features[test] @ slopes, test)


def measure(path: Path, model: str, seed: int) -> dict | None:
    task = Task.read(path)
    coordinates = [name for name in COORDINATES if name in task.X]
    fit: Any = MODELS[model]
    if model == "with coordinates":
        if not coordinates:
            return None
        fit = partial(fit, coordinates=coordinates)
    with threadpool_limits(1):
        predict, seconds = timed(fit, task, seed)
        return {
            "task": path.stem,
            "model": model,
            "score": task.score(predict()),
            "seconds": seconds,
        }


MODELS = {
    "sksets": fit_sksets,
    "with coordinates": fit_sksets,
    "context": fit_context,
    "linear": fit_linear,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one parquet file per task")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=list(MODELS), help="likewise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    args = parser.parse_args()
    paths = [p for p in sorted(args.data.glob("*.parquet")) if p.stem in (args.task or [p.stem])]
    jobs = (delayed(measure)(p, model, args.seed) for model in args.model or MODELS for p in paths)
    results = pd.DataFrame(filter(None, Parallel(args.jobs, batch_size=1)(jobs)))
    scores, seconds = (
        results.pivot_table(n, "task", "model", sort=False) for n in ("score", "seconds")
    )
    print(
        "Score",
        scores.round(4).to_string(),
        "\nCPU seconds",
        seconds.round(1).to_string(),
        sep="\n",
    )
    if {"sksets", "context"} <= set(seconds):
        ours = seconds.filter(["sksets", "with coordinates"]).max(axis=1)
        print(
            f"\nA fit costs {np.exp(np.log(ours / seconds['context']).mean()):.1f} times Context's."
        )


if __name__ == "__main__":
    main()
