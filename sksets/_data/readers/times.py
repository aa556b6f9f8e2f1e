"""Reading times and cutoffs, and finding rows by them."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.warning import NEARLY_ALL
from sksets._data.parsing.dates import read_codes
from sksets._data.parsing.texts import parse_exactly
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import listed_series, to_series
from sksets._data.store.field import Field, object_array, to_pandas
from sksets._data.store.table import Table

_SEARCHES_AT_ONCE = 2**16  # whose bounds stay in cache
_SAMPLED_TIMES = 4096  # few, since group_sets also serves requests
_MAX_MERGED = 0.01  # of the times, that may become equal to another in whole microseconds
_CODE_FORMATS = {n_digits: "%Y%m%d%H%M%S"[: n_digits - 2] for n_digits in (6, 8, 10, 12, 14)}


def read_times(column: Any, name: str, where: str, rows: Any = np.True_) -> Field:
    """A complete column of timestamps or numbers. Only the `rows` of a mask need to be sound.

    The others are read too if they can be. A whole table shows better than one key's rows do how
    its times are written, and to what they are rounded.
    """
    series = to_series(column)
    if not rows.all():
        with suppress(ValueError, TypeError):
            return _read_all(series, name, where)
        # The other rows take the times of used ones. With none in use, there are no times.
        fillers = np.resize(np.flatnonzero(rows), len(rows))
        series = series.iloc[np.where(rows, np.arange(len(rows)), fillers) if rows.any() else []]
    return _read_all(series, name, where)


def _read_all(series: pd.Series, name: str, where: str) -> Field:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    field = parse_exactly(read_column(series, name), where)
    if not len(series):
        return field if field.kind == "datetime" else read_column(np.empty(0), name)
    if field.kind not in ("datetime", "number") or field.source == "boolean":
        raise ValueError(
            f"Column {name!r} of {where} must hold timestamps or numbers, but it holds "
            f"{'booleans' if field.source == 'boolean' else field.describe()}, such as "
            f"{next(iter(series.dropna()), None)!r}. Parse text with pandas.to_datetime and its "
            "format, and make a duration a number with .dt.total_seconds()."
        )
    _check_complete(field, where)
    _check_merged_times(series, field, where)
    if field.dtype.kind in "iu":  # so that no difference of two times overflows
        return field.holding(field.read().astype(np.int64, copy=False))
    return field


def _check_complete(time: Field, where: str) -> Field:
    unusable = ~np.isfinite(time.read())
    if unusable.any():
        raise ValueError(
            f"Column {time.name!r} of {where} is missing or no valid time in {unusable.sum():,} of "
            f"its rows, first in row {unusable.argmax()}. Drop those rows, or fill in their time."
        )
    return time


def sample_times(time: Field) -> Field:
    """Some rows from all over, at uneven distances so that no daily period hides in them."""
    if len(time.matrix) <= _SAMPLED_TIMES:
        return time
    positions, _ = Table.from_sizes("", (), [len(time.matrix)]).spaced(_SAMPLED_TIMES)
    return time.holding(time.read(positions))


def nanoseconds(series: pd.Series) -> np.ndarray:
    """What each timestamp has beyond whole microseconds."""
    series = series.infer_objects()
    if series.dtype.kind != "M" or series.dt.unit != "ns":
        return np.zeros(len(series), int)
    return pd.DatetimeIndex(series).asi8 % 1000


def _check_merged_times(series: pd.Series, field: Field, where: str) -> None:
    first = series.iloc[:_SAMPLED_TIMES]
    if series.dtype.kind in "MO" and field.kind == "datetime" and nanoseconds(first).any():
        n_merged = first.nunique() - len(np.unique(field.read(slice(_SAMPLED_TIMES))))
        if n_merged > _MAX_MERGED * len(first):
            refuse(
                "time_unit",
                f"Column {field.name!r} of {where} has times only nanoseconds apart, such as "
                f"{first.iloc[-1]}, but times count to the microsecond. If they were parsed from "
                "numbers, give pandas.to_datetime their unit. Otherwise pass integers, as from "
                '.astype("int64").',
            )


def read_moments(values: Any, name: str, like: Field) -> Field:
    """One moment, or several, as the user writes them in a call."""
    series = listed_series(values if pd.api.types.is_list_like(values) else [values])
    if like.kind == "datetime" and any(isinstance(value, str) for value in series):
        # In ISO, even "2024" is a date. Text in another format is read as a column of it is.
        with suppress(ValueError):
            parsed = [pd.to_datetime(value, format="ISO8601") for value in series]
            if like.zone and all(moment.tz for moment in parsed):  # an offset is no zone
                parsed = [moment.tz_convert(like.zone) for moment in parsed]
            series = pd.Series(object_array(parsed), dtype=object)
    return read_times(series, name, "the call")


def on_one_clock(given: list[tuple[Field, str]]) -> list[Field]:
    """The times and cutoffs of one call, each given with its place, as all dates or all numbers.

    Numbers such as 20240615 are dates. A few numbers may look so by chance, so they are read as
    dates only if all the numbers of the call do.
    """
    numbers = [time for time, _ in given if time.kind == "number" and len(time.matrix)]
    if numbers and all(map(format_of_codes, numbers)):
        given = [(_check_complete(with_codes_read(time), where), where) for time, where in given]
    filled = [(time, where) for time, where in given if len(time.matrix)] or given[-1:]
    first, first_where = filled[0]
    for time, where in filled[1:]:
        if time.describe() != first.describe():
            raise ValueError(
                f"The time {first.name!r} of {first_where} holds {first.describe()}, but "
                f"{time.name!r} of {where} holds {time.describe()}. Convert one of them: "
                "pandas.to_datetime makes dates, and .dt.tz_localize(zone) or "
                "pandas.Timestamp(date, tz=zone) adds a zone."
            )
    # The kind of a time with no rows was only a guess, so it takes that of another.
    empty = first.holding(first.read(slice(0)))
    return [time if len(time.matrix) else empty._replace(name=time.name) for time, _ in given]


def format_of_codes(time: Field) -> str | None:
    """Such as "%Y%m%d", if nearly all of these numbers are dates, however few they are."""
    if time.kind != "number" or not len(time.matrix) or is_allowed("calendar_codes"):
        return None
    sample = sample_times(time)
    digits = f"{np.sort(sample.read())[len(sample.matrix) // 2]:.0f}"
    format = _CODE_FORMATS.get(len(digits)) if digits.startswith(("19", "20")) else None
    is_read = format and np.mean(~read_codes(sample, format).is_missing()) >= NEARLY_ALL
    return format if is_read else None


def with_codes_read(time: Field) -> Field:
    format = format_of_codes(time)
    return read_codes(time, format) if format else time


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
