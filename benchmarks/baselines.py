"""Group-by statistics followed by a tabular model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from tasks import Split, Task


def aggregate(task: Task) -> np.ndarray:
    elements, keys = task.elements, task.targets["set_id"]
    grouped = elements.groupby("set_id")
    if {"minute", "variable", "value"} <= set(elements):
        # The protocol gives measurements in long format the features a specialist would take.
        series = elements.sort_values("minute", kind="stable").groupby(
            ["set_id", "variable"], observed=True
        )["value"]
        parts = [series.agg(["mean", "min", "max", "std", "count", "first", "last"]).unstack()]
    else:
        numbers = elements.select_dtypes("number").columns.drop("set_id")
        parts = [grouped[numbers].agg(name) for name in ("mean", "min", "max", "std", "sum")]
        for column in elements.select_dtypes("category"):
            parts.append(pd.crosstab(elements["set_id"], elements[column]))
    columns = [part.reindex(keys).to_numpy(float) for part in (grouped.size(), *parts)]
    return np.column_stack(columns)


def _boosting(task: Task, seed: int) -> Any:
    shared = {"min_samples_leaf": 5 if task.is_small else 20, "random_state": seed}
    if task.kind == "regression":
        return ensemble.HistGradientBoostingRegressor(**shared)
    iterations = 40 if task.kind == "multilabel" else 100
    return ensemble.HistGradientBoostingClassifier(
        l2_regularization=1, max_features=0.3, max_iter=iterations, **shared
    )


def _trees(task: Task, seed: int) -> Any:
    if task.kind == "regression":
        return ensemble.ExtraTreesRegressor(200, max_features=0.3, random_state=seed)
    return ensemble.ExtraTreesClassifier(300, random_state=seed)


def _svm(task: Task, seed: int) -> Any:
    regressor = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    return _scaled(regressor if task.kind == "regression" else SVC(C=10))


def _linear(task: Task, seed: int) -> Any:
    if task.kind == "regression":
        return _scaled(RidgeCV(np.logspace(-3, 4, 15)))
    return _scaled(LogisticRegression(C=0.1, max_iter=2000))


def _scaled(model: Any) -> Any:
    return make_pipeline(SimpleImputer(), StandardScaler(), model)


def _fit(make: Callable[..., Any], task: Task, split: Split, seed: int) -> Callable[[], np.ndarray]:
    features = aggregate(task)
    features = features[:, ~np.isnan(features[split.train]).all(0)]
    y = task.y[split.train]
    models = [
        clone(make(task, seed)).fit(features[split.train], column)
        for column in y.reshape(len(y), -1).T
    ]

    def predict() -> np.ndarray:
        X = features[split.test]
        if task.kind == "regression":
            return models[0].predict(X)
        method = "predict_proba" if hasattr(models[0], "predict_proba") else "decision_function"
        scores = [getattr(model, method)(X).reshape(len(X), -1) for model in models]
        return np.column_stack([s[:, -1] for s in scores]) if len(scores) > 1 else scores[0]

    return predict


BASELINES = {
    "boosting": partial(_fit, _boosting),
    "trees": partial(_fit, _trees),
    "svm": partial(_fit, _svm),
    "linear": partial(_fit, _linear),
}
