"""The target of a time to an event, in each form that users have it."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import is_frame, open_frame
from sksets._data.readers.per_set import read_per_set
from sksets._data.store.times import DAY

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
    if odd := _other_than_flags(events):
        if not _other_than_flags(durations):
            raise ValueError(
                f"{name} has its columns in the other order: the second holds only 0 and 1. Put "
                "the event first and the duration second, or name them 'event' and 'duration'."
            )
        raise ValueError(
            f"The event in {name} must be a boolean, or 0 and 1, but it holds {odd[0]!r}. Make it "
            "true where the event was seen and false where the set was censored. Of several kinds "
            "of event, model one at a time."
        )
    flags = pd.Series(events, dtype=object).to_numpy(float, na_value=np.nan)
    return np.column_stack([flags, as_days(durations, f"The duration in {name}")])


def as_days(values: np.ndarray, what: str) -> np.ndarray:
    """Timedeltas in days, and numbers as they are."""
    field = read_column(values.ravel(), what)
    if field.kind not in ("number", "duration"):
        raise ValueError(
            f"Unknown label type. {what} must hold numbers or timedeltas, but it holds "
            f"{field.describe()}, such as {np.ravel(values)[0]!r}. For a date, subtract the start "
            "from it."
        )
    unit = DAY if field.kind == "duration" else 1
    return field.read().astype(float).reshape(values.shape) / unit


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


def _other_than_flags(values: np.ndarray) -> list[Any]:
    """The distinct values that are neither 0, 1 nor missing."""
    distinct = pd.Series(values).dropna().drop_duplicates().tolist()
    return [v for v in distinct if not isinstance(v, Real | np.bool_) or v not in (0, 1)]
