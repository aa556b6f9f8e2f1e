"""Reading times and cutoffs, and finding rows by them."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import listed_series, to_series
from sksets._data.store.field import Field, object_array, to_pandas
from sksets._data.store.times import wall_clock

_SEARCHES_AT_ONCE = 2**16  # whose bounds stay in cache
_SAMPLED_TIMES = 10_000
_MAX_MERGED = 0.01  # of the times, that may become equal to another in whole microseconds


def read_times(column: Any, name: str, where: str, rows: Any = np.True_) -> Field:
    """A complete column of timestamps or numbers. Only the `rows` of a mask are looked at."""
    series = to_series(column)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if rows.any() and not rows.all():
        # The other rows take a used row's time, so that they neither decide the type nor raise.
        series = series.iloc[np.where(rows, np.arange(len(rows)), rows.argmax())]
    field = read_column(series, name)
    if not len(series):
        return field if field.kind == "datetime" else read_column(np.empty(0), name)
    if field.kind not in ("datetime", "number") or field.source == "boolean":
        raise ValueError(
            f"Column {name!r} of {where} must hold timestamps or numbers, but it holds "
            f"{'booleans' if field.source == 'boolean' else field.describe()}, such as "
            f"{next(iter(series.dropna()), None)!r}. Parse text, for example with "
            "pandas.to_datetime, and make a duration a number with .dt.total_seconds()."
        )
    unusable = rows & ~np.isfinite(field.read())
    if unusable.any():
        raise ValueError(
            f"Column {name!r} of {where} is missing or infinite in {unusable.sum():,} of its rows, "
            f"first in row {unusable.argmax()}. Drop those rows, or fill in their time."
        )
    _warn_of_merged_times(series, field, where)
    if field.dtype.kind in "iu":  # so that no difference of two times overflows
        return field.holding(field.read().astype(np.int64, copy=False))
    return field


def nanoseconds(series: pd.Series) -> np.ndarray:
    """What each timestamp has beyond whole microseconds."""
    series = series.infer_objects()
    if series.dtype.kind != "M" or series.dt.unit != "ns":
        return np.zeros(len(series), int)
    return pd.DatetimeIndex(series).asi8 % 1000


def _warn_of_merged_times(series: pd.Series, field: Field, where: str) -> None:
    first = series.iloc[:_SAMPLED_TIMES]
    if field.kind == "datetime" and nanoseconds(first).any():
        n_merged = first.nunique() - len(np.unique(field.read(slice(_SAMPLED_TIMES))))
        if n_merged > _MAX_MERGED * len(first):
            warn_of_data(
                f"Column {field.name!r} of {where} has times only nanoseconds apart, such as "
                f"{first.iloc[-1]}, but times count to the microsecond. If they were parsed from "
                "numbers, give pandas.to_datetime their unit. Otherwise pass integers, as from "
                '.astype("int64").'
            )


def read_moments(values: Any, name: str, like: Field) -> Field:
    """One moment, or several, as the user writes them in a call. Text is parsed as dates."""
    series = listed_series(values if pd.api.types.is_list_like(values) else [values])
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
        raise ValueError(
            f"The time {time.name!r} of {where} holds {time.describe()}, but {other.name!r} of "
            f"{other_where} holds {other.describe()}. Convert one of them: pandas.to_datetime "
            "makes dates, and .dt.tz_localize(zone) or pandas.Timestamp(date, tz=zone) adds a zone."
        )


def check_same_zone(time: Field, where: str, cutoffs: Field, cutoffs_where: str) -> None:
    """A midnight in another zone is seldom the one that was meant."""
    check_comparable(time, where, cutoffs, cutoffs_where)
    ours, theirs = (wall_clock(cutoffs.read(), field.zone) for field in (time, cutoffs))
    if (ours != theirs).any():
        raise ValueError(
            f"The time {time.name!r} of {where} is in the time zone {time.zone}, but "
            f"{cutoffs.name!r} of {cutoffs_where} is in {cutoffs.zone}. Bring them into one zone "
            "with tz_convert."
        )


def as_index(field: Field) -> pd.Index:
    return pd.Index(to_pandas(field, slice(None)), name=field.name, copy=True)


def as_compared(times: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the narrower float of the two, or a float32 0.7 would come before a cutoff of 0.7."""
    for narrow in (np.float16, np.float32):
        if narrow in (times.dtype, moments.dtype):
            with np.errstate(over="ignore"):
                return times.astype(narrow), moments.astype(narrow)
    return times, moments


def first_from(
    times: np.ndarray, starts: np.ndarray, stops: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """In each ascending run ``times[start:stop]``, the first position at or after its moment.

    numpy's searchsorted takes one run at a time. So this is a binary search that halves the bounds
    of many runs in each step.
    """
    times, moments = as_compared(times, moments)
    found = starts.copy()
    for first in range(0, len(found) if len(times) else 0, _SEARCHES_AT_ONCE):
        part = slice(first, first + _SEARCHES_AT_ONCE)
        low, high = found[part], stops[part].copy()
        while (is_open := low < high).any():
            middle = (low + high) // 2
            is_before = is_open & (times.take(middle, mode="clip") < moments[part])
            low[is_before] = middle[is_before] + 1
            np.copyto(high, middle, where=~is_before)
    return found
