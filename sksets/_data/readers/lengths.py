"""Lengths of time as users write them, such as a horizon or a window, and moving moments by one."""

import datetime as dt
import re
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.store.times import from_wall_clock, wall_clock

# From these, a month, a year and a business day are not all equally long.
_UNLIKE_DAYS = pd.to_datetime(["2024-01-01", "2024-02-03", "2025-03-05"])
_MEAN_MONTH = 2_629_746  # seconds, in the Gregorian calendar
_DAYS = np.dtype("timedelta64[D]")  # the type of a length that is counted on the calendar


def read_length(value: Any, name: str, of_dates: bool, *, allow_zero: bool = False) -> Any:
    """A timedelta64 or a calendar's DateOffset to go with timestamps, or a number with numbers."""
    is_number = isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)
    if not of_dates:
        if not is_number:
            raise ValueError(f"`{name}` is {value!r}, but the times are numbers. Pass a number.")
        length = value.item() if isinstance(value, np.generic) else value
    elif is_number and value == 0:
        length = np.timedelta64(0, "us")
    else:
        length = value if _counts_months(value) else _timedelta(value, name)
    size = nominal(length)
    if not np.isfinite(size) or size < 0 or not (allow_zero or size):
        raise ValueError(f"`{name}` is {value!r}. Pass {'zero or ' * allow_zero}a positive length.")
    return length


def nominal(length: Any) -> float:
    """In seconds for timestamps, where a month counts as the mean one."""
    if isinstance(length, np.timedelta64):
        return float(length / np.timedelta64(1, "s"))
    if not isinstance(length, pd.DateOffset):
        return float(length)
    parts = dict(length.kwds)
    months = parts.pop("months", 0) + 12 * parts.pop("years", 0)
    return length.n * (months * _MEAN_MONTH + pd.Timedelta(**parts or {"days": 0}).total_seconds())


def show_length(seconds: float) -> str:
    """A nominal length, as a user would write it."""
    if seconds % _MEAN_MONTH == 0:
        return f"DateOffset(months={seconds / _MEAN_MONTH:.0f})"
    return repr(str(pd.Timedelta(seconds=seconds)).removesuffix(" 00:00:00"))


def moved(moments: np.ndarray, length: Any, zone: str | None, *, back: bool = False) -> np.ndarray:
    """Days and months are counted on the wall clock of the zone, so a midnight stays one."""
    length = -length if back else length
    if not (isinstance(length, pd.DateOffset) or (zone and length.dtype == _DAYS)):
        return moments + length
    return from_wall_clock(pd.DatetimeIndex(wall_clock(moments, zone)) + length, zone)


def _counts_months(value: Any) -> bool:
    """A keyword in the singular, as in DateOffset(month=1), sets a date's part and is no length."""
    if type(value) is not pd.DateOffset or value.normalize:
        return False
    has_months = value.kwds.get("months") or value.kwds.get("years")
    return bool(has_months) and all(keyword.endswith("s") for keyword in value.kwds)


def _timedelta(value: Any, name: str) -> np.timedelta64:
    """In days if it is whole days, unless it was written in a shorter unit, as "24h" is."""
    unit = value if isinstance(value, str) else repr(value)
    is_in_days = isinstance(value, dt.timedelta) or re.search(r"(?i)[^a-z][dw]\b|day|week", unit)
    if isinstance(value, pd.offsets.BaseOffset):
        lengths = {start + value - start for start in _UNLIKE_DAYS}
        value = lengths.pop() if len(lengths) == 1 else value
    # pandas would read a number with no unit as nanoseconds, the ISO months "P3M" as minutes,
    # and the month starts "3MS" as milliseconds.
    has_unit = (
        isinstance(value, str)
        and re.search("[a-zA-Z:]", value)
        and not re.match("P[^T]*M|.*MS$", value)
    )
    if has_unit or isinstance(value, dt.timedelta | np.timedelta64):
        with suppress(ValueError):
            length = pd.Timedelta(value).to_timedelta64().astype("timedelta64[us]")
            return length.astype(_DAYS) if is_in_days and length.astype(_DAYS) == length else length
    raise ValueError(
        f"`{name}` is {value!r}, but the times are timestamps. Pass a fixed length with its unit, "
        "such as '90D' or '12h'. Months and years vary, so give them in days, or by the calendar "
        "as pandas.DateOffset(months=3). Times such as 20240615 are read as dates, unless "
        "allow='calendar_codes'."
    )
