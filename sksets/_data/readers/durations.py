"""The target of a time to an event, in each form that users have it."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import refuse
from sksets._data.parsing.texts import parse_exactly
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import is_frame, open_frame
from sksets._data.readers.per_set import read_per_set
from sksets._data.store.field import to_pandas
from sksets._data.store.times import DAY

_NAMES = ["event", "duration"]
_FORMS = (
    "Pass a structured array as in scikit-survival, a frame with the columns 'event' and "
    "'duration', or an (n_sets, 2) array of those."
)
# A flag of such a name may be true where the event was not seen. Data sets differ on that.
_NO_EVENT = re.compile(r"(?<!un)(?<!li)cens(?!us)|cnsr|alive|survived|(?<!in)active", re.I)
# scikit-survival's own data has these, and in its arrays the flag is always the event.
_EVENT_FIELDS = ("cens", "censor", "censor_d")


def read_outcomes(y: Any, name: str = "y") -> np.ndarray:
    """(n_sets, 2) floats: whether the event was seen, and the duration. NaN is missing."""
    named = _columns(y, name)
    labels = _NAMES if set(_NAMES) <= set(named) else list(named)
    columns = [_parsed(read_per_set(named[label], name), label, name) for label in labels]
    if len(columns) == 1:
        if columns[0].dtype == bool:
            raise ValueError(f"{name} holds events, but no durations. {_FORMS}")
        columns.insert(0, np.ones(len(columns[0])))
    if len(columns) != 2:
        raise ValueError(f"{name} has {len(columns)} columns. {_FORMS}")
    # Where both could be the event, or neither, the names decide, and then the order.
    is_flag = [not _other_than_flags(column) for column in columns]
    is_turned = labels[0] == "duration" or (is_flag == [False, True] and labels[0] != "event")
    if is_turned and len(labels) == 2:
        labels, columns = labels[::-1], columns[::-1]
    events, durations = columns
    if len(labels) == 2 and (is_frame(y) or labels[0] not in _EVENT_FIELDS):
        check_event_name(labels[0], name)
    if odd := _other_than_flags(events):
        raise ValueError(
            f"The event in {name} must be a boolean, or 0 and 1, but it holds {odd[0]!r}. Make it "
            "true where the event was seen and false where the set was censored. Of several kinds "
            "of event, model one at a time."
        )
    flags = pd.Series(events, dtype=object).to_numpy(float, na_value=np.nan)
    return np.column_stack([flags, as_days(durations, f"The duration in {name}")])


def check_event_name(label: Any, where: str) -> None:
    if _NO_EVENT.search(str(label)):
        refuse(
            "event_column",
            f"Column {label!r} of {where} would be read as true where the event was seen, but its "
            "name suggests the opposite. Pass a column named 'event', which is true where the "
            "event was seen and false where the set was censored.",
        )


def check_event_name_among(labels: list[Any], targets: list[np.ndarray]) -> None:
    """A flag and a duration lose their names when `group_sets` stacks them, so it asks here."""
    if len(targets) == 2:
        flags = [k for k, own in zip(labels, targets, strict=True) if not _other_than_flags(own)]
        if len(flags) == 1:
            check_event_name(flags[0], "`target`")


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


def _columns(y: Any, name: str) -> dict[Any, Any]:
    """By name or by position. Each keeps its own type."""
    if is_frame(y):
        return open_frame(y)
    if getattr(getattr(y, "dtype", None), "names", None):
        return {field: y[field] for field in y.dtype.names}
    values = read_per_set(y, name)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {values.shape}. {_FORMS}")
    return dict(enumerate(values.T if values.ndim == 2 else [values]))


def _parsed(values: np.ndarray, label: Any, name: str) -> np.ndarray:
    """Text as the numbers, the yes and no, or the durations that it holds."""
    if values.dtype.kind not in "OSU":
        return values
    field = parse_exactly(read_column(values, str(label)), name)
    return np.asarray(to_pandas(field, slice(None)))


def _other_than_flags(values: np.ndarray) -> list[Any]:
    """The distinct values that are neither 0, 1 nor missing."""
    distinct = pd.Series(values).dropna().drop_duplicates().tolist()
    return [v for v in distinct if not isinstance(v, Real | np.bool_) or v not in (0, 1)]
