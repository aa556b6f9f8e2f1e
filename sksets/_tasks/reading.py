"""Checking targets and weights."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import (
    SetArray,
    Store,
    check_long_table,
    check_order,
    check_target_alignment,
    check_target_copies,
    check_wild_weights,
    parse_exactly,
    read_column,
    read_outcomes,
    read_per_set,
    read_sets,
)


def for_scoring(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """The target and the weights as scikit-learn's metrics take them."""
    has_index = any(isinstance(values, pd.Series | pd.DataFrame) for values in (y, sample_weight))
    if has_index and isinstance(X, SetArray | pd.Series | pd.DataFrame):
        sets = read_sets(X)
        check_order(sets, y)
        check_order(sets, sample_weight, "sample_weight")
    weights = None if sample_weight is None else read_per_set(sample_weight, "sample_weight")
    return read_per_set(y, "y"), weights


def read_target(y: Any, sets: Store, name: str) -> np.ndarray:
    """A dense array with one complete row per set."""
    _refuse_none(y, name)
    values = read_per_set(y, name)
    check_target_alignment(sets, y, name)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(
            f"{name} has shape {values.shape}. Pass one value, or one row of values, per set."
        )
    _check_length(values, sets, name)
    problem = f"{name} contains NaN or another missing value"
    _refuse(pd.isna(values), sets, problem, "Drop the sets that have no target.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}. Pass real numbers.")
    if values.dtype.kind == "O" and all(isinstance(v, Real | np.bool_) for v in values.flat):
        values = np.array(values.tolist())
    if values.dtype.kind == "f":
        _refuse(np.isinf(values), sets, f"{name} contains infinity", "Drop or correct that set.")
    if name == "y":
        check_long_table(sets, values)
        check_target_copies(sets, values, getattr(y, "name", None))
    return values


def read_survival(y: Any, sets: Store, name: str, *, is_fitted_on: bool = True) -> np.ndarray:
    """(n_sets, 2): the events and the durations."""
    _refuse_none(y, name)
    outcomes = read_outcomes(y, name)
    check_target_alignment(sets, y, name)
    _check_length(outcomes, sets, name)
    events, durations = outcomes.T
    fix = (
        "Drop those sets. If the event was not seen, give the time for which the set was followed."
    )
    _refuse(np.isnan(events), sets, f"The event in {name} is missing (NaN)", "Drop those sets.")
    problem = f"The duration in {name} is missing (NaN) or infinity (inf)"
    _refuse(~np.isfinite(durations), sets, problem, fix)
    fix = "Count it from the start or the cutoff, and drop the sets whose event came before."
    _refuse(durations < 0, sets, f"The duration in {name} is negative", fix)
    if is_fitted_on and name == "y":
        check_long_table(sets, outcomes)
        check_target_copies(sets, outcomes, None)
    return outcomes


def _refuse_none(y: Any, name: str) -> None:
    if y is None:
        raise ValueError(f"The model requires {name} to be passed, but the target {name} is None.")


def as_numbers(y: np.ndarray, name: str = "y") -> np.ndarray:
    """(n_sets, n_outputs) in float64. Numbers may come as text, such as "$1,200"."""
    if y.dtype.kind in "biuf":
        return y.astype(np.float64).reshape(len(y), -1)
    columns = []
    for j, given in enumerate(y.reshape(len(y), -1).T):
        column = parse_exactly(read_column(given, f"{j}"), name)
        is_wrong = ~np.isfinite(column.read()) | (column.kind != "number")
        if is_wrong.any():
            raise ValueError(
                f"{name} must hold finite numbers, but it holds {given[is_wrong.argmax()]!r} at "
                f"position {is_wrong.argmax()}. Convert it, drop the sets that have no target, or "
                "use SetTransformerClassifier for labels."
            )
        columns.append(column.read().astype(np.float64))
    return np.column_stack(columns)


def as_labels(y: np.ndarray) -> np.ndarray:
    """One class per set as a 1-D array, or a 2-D array of zeros and ones."""
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.utils.validation import column_or_1d  # serving does without scikit-learn

        y = column_or_1d(y, warn=True)
    if y.ndim == 2:
        if y.dtype.kind not in "biuf" or not np.isin(y, (0, 1)).all():
            raise ValueError(
                "Unknown label type: a 2-D y must hold only 0 and 1, one column per label. For "
                "several multiclass targets, use sklearn's MultiOutputClassifier."
            )
    elif y.dtype.kind == "f" and (y != y.round()).any():
        raise ValueError(
            "Unknown label type: continuous. Pass class labels, or use SetTransformerRegressor."
        )
    elif y.dtype.kind == "O":
        kinds = {type(label) for label in y}
        if kinds & {list, tuple, set, np.ndarray}:
            raise ValueError(
                "Unknown label type: y holds a collection for each set. Convert it with "
                "sklearn's MultiLabelBinarizer."
            )
        if len({issubclass(kind, str) for kind in kinds}) > 1:
            raise ValueError("Unknown label type: y mixes text and other values. Use one type.")
    return y


def check_width(y: np.ndarray, expected: int) -> np.ndarray:
    width = 1 if y.ndim == 1 else y.shape[1]
    if width != expected:
        raise ValueError(f"y has {width} columns, but the model has {expected}. Fit it afresh.")
    return y


def read_weights(sample_weight: Any, sets: Store) -> np.ndarray:
    if sample_weight is None:
        return np.ones(len(sets))
    check_target_alignment(sets, sample_weight, "sample_weight")
    weights = read_per_set(sample_weight, "sample_weight")
    try:
        weights = weights.astype(np.float64)  # None becomes NaN
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number per set ({error}).") from None
    if weights.ndim == 0:
        weights = np.full(len(sets), weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}. Pass one weight per set.")
    _check_length(weights, sets, "sample_weight")
    invalid = ~np.isfinite(weights) | (weights < 0)
    _refuse(
        invalid,
        sets,
        "sample_weight is negative, missing (NaN) or infinite",
        "Use weights of 0 or more.",
    )
    check_wild_weights(weights, sets)
    return weights


def _check_length(values: np.ndarray, sets: Store, name: str) -> None:
    if len(values) != len(sets):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: there are {len(sets)} "
            f"sets, but {name} has length {len(values)}. Pass one entry per set, not per element."
        )


def _refuse(found: np.ndarray, sets: Store, problem: str, fix: str) -> None:
    if found.any():
        position = int(found.reshape(len(found), -1).any(1).argmax())
        raise ValueError(f"{problem} for set {sets.name_set(position)}. {fix}")
