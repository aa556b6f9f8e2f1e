"""Keeping a set's own target out of the features that an encoder gives its elements.

An encoder of the target, such as TargetEncoder, may lie deep in a pipeline, beside steps whose
columns would differ from one fold to the next. So only the encoder is fitted once per fold. For
the time of one fit, it and its clones get another `fit_transform`. What is left afterwards is the
user's own transformer, fitted on all the rows.
"""

import inspect
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from sksets._data import densify

_N_FOLDS = 5  # as in TargetEncoder, for an encoder that names no number


def target_encoders(transformer: Any) -> list[Any]:
    """The steps that need the target, but for those that only select or project columns."""
    return [
        step
        for step in (transformer, *transformer.get_params().values())
        if hasattr(step, "transform")
        and isinstance(step, BaseEstimator)
        and not (hasattr(step, "get_support") or hasattr(step, "n_components"))
        and (get_tags(step).target_tags.required or _must_get_y(step))
    ]


def _must_get_y(step: Any) -> bool:
    y = inspect.signature(step.fit).parameters.get("y")
    return y is not None and y.default is y.empty


def fit_transform(transformer: Any, X: Any, y: Any, groups: np.ndarray | None) -> Any:
    """With `groups`, a number for each row, the rows are encoded from the other folds."""
    diverted: list[Any] = []
    for encoder in () if groups is None else target_encoders(transformer):
        _divert(encoder, groups, diverted)
    try:
        if hasattr(transformer, "fit_transform"):
            return transformer.fit_transform(X, y)
        return transformer.fit(X, y).transform(X)
    finally:
        _restore(diverted)


def _divert(encoder: Any, groups: Any, diverted: list[Any]) -> Any:
    encoder.fit_transform = partial(_encode_by_folds, encoder, groups)
    encoder.__sklearn_clone__ = partial(_diverted_clone, encoder, groups, diverted)
    diverted.append(encoder)
    return encoder


def _diverted_clone(encoder: Any, groups: np.ndarray, diverted: list[Any]) -> Any:
    return _divert(type(encoder).__sklearn_clone__(encoder), groups, diverted)


def _restore(encoders: list[Any]) -> None:
    for encoder, name in product(encoders, ("fit_transform", "__sklearn_clone__")):
        vars(encoder).pop(name, None)


def _encode_by_folds(encoder: Any, groups: np.ndarray, X: Any, y: np.ndarray) -> Any:
    # This may be a copy in another process. And the encoders within it see only some of the rows.
    _restore(target_encoders(encoder))
    encoder.fit(X, y)
    n_folds = getattr(encoder, "cv", None)
    # Shuffled, so that no period in the order of the sets lines up with the folds.
    codes, distinct = pd.factorize(groups)
    ranks = np.random.default_rng(0).permutation(len(distinct))[codes]
    folds = ranks % (n_folds if isinstance(n_folds, int) else _N_FOLDS)
    has_classes = getattr(encoder, "classes_", None) is not None and y.ndim == 1

    parts = []
    for fold in np.unique(folds):
        held_out, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        # Each class has a column. So one that only this fold has is given to a row of the others.
        absent = np.setdiff1d(y, y[others]) if has_classes else y[:0]
        rows = np.append(others, np.resize(others, len(absent)))
        own = clone(encoder).fit(_safe_indexing(X, rows), np.concatenate([y[others], absent]))
        parts.append(densify(own.transform(_safe_indexing(X, held_out))))

    places = folds.argsort(kind="stable").argsort()
    if isinstance(parts[0], pd.DataFrame):
        index = X.index if hasattr(X, "iloc") else range(len(places))
        return pd.concat(parts).iloc[places].set_axis(index)
    return np.concatenate(parts)[places]
