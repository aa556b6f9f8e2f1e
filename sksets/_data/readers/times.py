"""Reading times, cutoffs and durations, and finding rows by them."""

import datetime as dt
import re
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import is_series, to_series
from sksets._data.store.field import Field, object_array, to_pandas

_SEARCHES_AT_ONCE = 2**16
# From these, a month, a year and a business day are not all equally long.
_UNLIKE_DAYS = pd.to_datetime(["2024-01-01", "2024-02-03", "2025-03-05"])


def read_times(column: Any, name: str, where: str, rows: np.ndarray | None = None) -> Field:
    """A complete column of timestamps or numbers. Only the `rows`, if given, are looked at."""
    series = to_series(column)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if rows is not None and rows.any() and not rows.all():
        series = series.iloc[np.where(rows, np.arange(len(rows)), rows.argmax())]
    field = read_column(series, name)
    if not len(series):
        return field if field.kind == "datetime" else read_column(np.empty(0), name)
    if field.kind not in ("datetime", "number") or field.source == "boolean":
        fix = "Parse it, for example with pandas.to_datetime"
        if field.kind == "duration":
            fix = "Make it a number, for example with .dt.total_seconds()"
        raise ValueError(
            f"Column {name!r} of {where} must hold timestamps or numbers, but it holds "
            f"{'booleans' if field.source == 'boolean' else field.describe()}, such as "
            f"{next(iter(series.dropna()), None)!r}. {fix}."
        )
    unusable = ~np.isfinite(field.read())
    unusable = unusable if rows is None else unusable & rows
    if unusable.any():
        raise ValueError(
            f"Column {name!r} of {where} is missing or infinite in {unusable.sum():,} of its rows, "
            f"first in row {unusable.argmax()}. Drop those rows, or fill in their time."
        )
    if field.dtype.kind in "iu":  # so that no difference of two times overflows
        return field.holding(field.read().astype(np.int64, copy=False))
    return field


def read_moments(values: Any, name: str, like: Field) -> Field:
    """One moment, or several, as the user writes them in a call. Text is parsed as dates."""
    if not is_series(values):
        listed = values if pd.api.types.is_list_like(values) else [values]
        values = pd.Series(listed if hasattr(listed, "dtype") else object_array(list(listed)))
    series = to_series(values)
    if like.kind == "datetime" and any(isinstance(value, str) for value in series):
        try:
            # Only ISO dates: 01/02/2024 could be either of two days.
            parsed = [pd.to_datetime(value, format="ISO8601") for value in series]
        except ValueError:
            raise ValueError(
                f"`{name}` is {series.tolist()[:3]}, which cannot be read as dates. Write a date "
                "as '2024-12-31'."
            ) from None
        if like.zone and all(
            p.tz and p.tz_convert(like.zone).utcoffset() == p.utcoffset() for p in parsed
        ):
            parsed = [moment.tz_convert(like.zone) for moment in parsed]
        series = pd.Series(object_array(parsed), dtype=object)
    return read_times(series, name, "the call")


def check_comparable(time: Field, where: str, other: Field, other_where: str) -> None:
    if time.describe() != other.describe():
        fix = "pandas.to_datetime"
        if time.kind == other.kind:
            fix = f".dt.tz_localize(zone) or pandas.Timestamp(date, tz={time.zone or other.zone!r})"
        raise ValueError(
            f"The time {time.name!r} of {where} holds {time.describe()}, but {other.name!r} of "
            f"{other_where} holds {other.describe()}. Convert one of them, for example with {fix}."
        )


def check_same_zone(time: Field, where: str, cutoffs: Field, cutoffs_where: str) -> None:
    """A midnight in another zone is seldom the one that was meant."""
    check_comparable(time, where, cutoffs, cutoffs_where)
    if time.zone != cutoffs.zone:
        ours, theirs = (as_index(cutoffs._replace(zone=field.zone)) for field in (time, cutoffs))
        if not ours.tz_localize(None).equals(theirs.tz_localize(None)):
            raise ValueError(
                f"The time {time.name!r} of {where} is in the time zone {time.zone}, but "
                f"{cutoffs.name!r} of {cutoffs_where} is in {cutoffs.zone}. Bring them into one "
                "zone with tz_convert."
            )


def as_index(field: Field) -> pd.Index:
    return pd.Index(to_pandas(field, slice(None)), name=field.name, copy=True)


def read_duration(value: Any, name: str, of_dates: bool, *, allow_zero: bool = False) -> Any:
    """A timedelta64 to go with timestamps, or a number to go with numbers."""
    is_number = isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)
    if not of_dates:
        if not is_number:
            raise ValueError(f"`{name}` is {value!r}, but the times are numbers. Pass a number.")
        duration = value.item() if isinstance(value, np.generic) else value
    elif is_number and value == 0:
        duration = np.timedelta64(0, "us")
    else:
        duration = _timedelta(value, name)
    if not np.isfinite(duration) or duration < 0 * duration or not (allow_zero or duration):
        raise ValueError(f"`{name}` is {value!r}. Pass {'zero or ' * allow_zero}a positive length.")
    return duration


def _timedelta(value: Any, name: str) -> np.timedelta64:
    if isinstance(value, pd.offsets.BaseOffset):
        lengths = {start + value - start for start in _UNLIKE_DAYS}
        value = lengths.pop() if len(lengths) == 1 else value
    # pandas would read a number with no unit as nanoseconds, and the ISO months "P3M" as minutes.
    has_unit = (
        isinstance(value, str) and re.search("[a-zA-Z:]", value) and not re.match("P[^T]*M", value)
    )
    if has_unit or isinstance(value, dt.timedelta | np.timedelta64):
        with suppress(ValueError):
            return pd.Timedelta(value).to_timedelta64().astype("timedelta64[us]")
    raise ValueError(
        f"`{name}` is {value!r}, but the times are timestamps. Pass a fixed length with its unit, "
        "such as '90D' or '12h'. Months and years vary, so give them in days."
    )


def first_from(
    times: np.ndarray, starts: np.ndarray, stops: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """In each ascending run ``times[start:stop]``, the first position at or after its moment."""
    found = starts.copy()
    for first in range(0, len(found) if len(times) else 0, _SEARCHES_AT_ONCE):
        part = slice(first, first + _SEARCHES_AT_ONCE)
        low, high = found[part], stops[part].copy()
        while (is_open := low < high).any():  # one bisection of all the runs at once
            middle = (low + high) // 2
            is_before = is_open & (times[np.minimum(middle, len(times) - 1)] < moments[part])
            low[is_before] = middle[is_before] + 1
            np.copyto(high, middle, where=~is_before)
    return found
