"""The target of a time to an event, in each form that users have it."""

import datetime as dt
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.readers.frames import is_frame, open_frame
from sksets._data.readers.per_set import read_per_set

_NAMES = ["event", "duration"]
_FORMS = (
    "Pass a structured array as in scikit-survival, a frame with the columns 'event' and "
    "'duration', or an (n_sets, 2) array in that order."
)


def read_outcomes(y: Any, name: str = "y") -> np.ndarray:
    """(n_sets, 2) floats: whether the event was seen, and the duration. NaN is missing."""
    columns = _columns(y, name)
    if len(columns) == 1:
        if columns[0].dtype == bool:
            raise ValueError(f"{name} holds events, but no durations. {_FORMS}")
        columns.insert(0, np.ones(len(columns[0])))
    if len(columns) != 2:
        raise ValueError(f"{name} has {len(columns)} columns. {_FORMS}")
    events, durations = columns
    if not _is_flag(events):
        if _is_flag(durations):
            raise ValueError(
                f"{name} has its columns in the other order: the second holds only 0 and 1. Put "
                "the event first and the duration second, or name them 'event' and 'duration'."
            )
        odd = next((v for v in events.tolist() if not _is_flag(np.array([v]))), events[0])
        raise ValueError(
            f"The event in {name} must be a boolean, or 0 and 1, but it holds {odd!r}. Make it "
            "true where the event was seen and false where the set was censored. Of several kinds "
            "of event, model one at a time."
        )
    flags = pd.Series(events, dtype=object).to_numpy(float, na_value=np.nan)
    return np.column_stack([flags, as_days(durations, f"The duration in {name}")])


def as_days(values: np.ndarray, what: str) -> np.ndarray:
    """Timedeltas in days, and numbers as they are."""
    if values.dtype.kind in "biuf":
        return values.astype(float)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    present = values[~pd.isna(values)].tolist() if values.dtype == object else [values.flat[0]]
    if all(isinstance(value, dt.timedelta | np.timedelta64) for value in present):
        return (
            (pd.to_timedelta(values.ravel()) / pd.Timedelta(days=1))
            .to_numpy()
            .reshape(values.shape)
        )
    if all(isinstance(value, Real) for value in present):
        return np.where(pd.isna(values), np.nan, values).astype(float)
    odd = next((value for value in present if not isinstance(value, Real)), present[0])
    raise ValueError(
        f"Unknown label type. {what} must hold numbers or timedeltas, but it holds {odd!r}. For a "
        "date, subtract the start from it."
    )


def _columns(y: Any, name: str) -> list[np.ndarray]:
    """Each keeps its own type. Two that have our names are taken by name."""
    named: dict[Any, Any]
    if is_frame(y):
        named = open_frame(y)
    elif getattr(getattr(y, "dtype", None), "names", None):
        named = {field: y[field] for field in y.dtype.names}
    else:
        values = read_per_set(y, name)
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} has shape {values.shape}. {_FORMS}")
        return list(values.T) if values.ndim == 2 else [values]
    labels = _NAMES if set(_NAMES) <= set(named) else list(named)
    return [read_per_set(named[label], name) for label in labels]


def _is_flag(values: np.ndarray) -> bool:
    if values.dtype.kind not in "biufO":
        return False
    distinct = pd.unique(values[~pd.isna(values)]).tolist()
    return all(isinstance(value, Real | np.bool_) and value in (0, 1) for value in distinct)
