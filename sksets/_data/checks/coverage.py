"""Whether a table of events covers each label's period. Where it does not, keys look inactive."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.clocks import show_time
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.lengths import from_wall_clock
from sksets._data.readers.times import as_compared, as_index, check_comparable, read_moments
from sksets._data.store.ages import on_one_scale
from sksets._data.store.export import show_value
from sksets._data.store.field import Field

_MIN_PART = 0.1  # of a label's period, that a hole must take
_STRAY = 0.05  # of the usual number of rows nearby, under which a row does not fill a hole
_MIN_LOST_ROWS = 15  # that a hole would have held at the table's usual rate
# A gap is ordinary, like a night or a weekend, if it recurs: this many others, at least a part as
# long, lie within some multiple of its length.
_RECURRENCES, _AS_LONG, _NEARBY = 4, 0.5, 20
_COMPARED_DAYS = 14  # before the last one
_BEGUN = 0.6  # of the fewest rows on those days, under which the last day has only begun


def end_of_data(time: Field, until: Any, cutoffs: Field) -> Field:
    """As the user says, or else the end of the last row's day, or the last number plus one."""
    if until is not None:
        given = read_moments(until, "until", cutoffs)
        check_comparable(time, "`elements`", given, "the call")
        return given
    last = time.holding(time.read().max(keepdims=True))
    return last.holding(_days(last, later=1) if time.kind == "datetime" else last.read() + 1)


def check_horizon(cutoffs: Field, stops: Field, horizon: Any, time: Field, end: Field) -> None:
    last, stop, known = as_index(cutoffs)[-1], as_index(stops)[-1], as_index(end)[0]
    overshoots = stop > known
    if overshoots and cutoffs.zone:  # the hour that a change of the clocks adds does not count
        overshoots = last.tz_localize(None) + horizon > known.tz_convert(last.tz).tz_localize(None)
    if overshoots:
        raise ValueError(
            f"The horizon of the cutoff {last} runs to {stop}, past the end of the data: "
            f"the time {time.name!r} of `elements` is known only until {known}. Use cutoffs up to "
            f"{known - horizon} or a shorter horizon, or pass `until` if the data is complete for "
            "longer."
        )


def warn_of_holes(cutoffs: Field, stops: np.ndarray, time: Field, vouched: bool) -> bool:
    """A label covers from its cutoff to its stop. `vouched` says that the user gave `until`.

    Return whether there is a hole.
    """
    found = _first_hole(cutoffs, stops, time, vouched)
    if found:
        _warn(time, f"has few rows or none {found[0]}", cutoffs, found[1])
    elif not vouched and len(time.matrix) >= 2 * _MIN_LOST_ROWS and len(stops):
        day, ends = _begun_day(time), on_one_scale(stops)
        if day is not None and ends[-1] > day:
            problem = f"has far fewer rows than usual from {show_time(day, time)}, as if cut short"
            _warn(time, problem, cutoffs, ends > day)
    return bool(found)


def warn_of_blanks(
    cutoffs: Field, stops: np.ndarray, time: Field, values: np.ndarray, column: Any
) -> None:
    """The `column` to aggregate may have a hole while the rows go on."""
    is_blank = np.isnan(values)
    if not is_blank.any():
        return
    ends = np.minimum(*as_compared(stops, time.read().max(keepdims=True)))
    found = _first_hole(cutoffs, ends, time.holding(time.read()[~is_blank]), vouched=False)
    if found:
        _warn(time, f"has few values of {column!r} or none {found[0]}", cutoffs, found[1])


def warn_of_no_keys(cutoffs: Field, used: np.ndarray, time: Field, where: str) -> None:
    """`used` are the positions of the cutoffs at which some key counts."""
    if len(time.matrix) >= 2 * _MIN_LOST_ROWS and len(used) and used[-1] + 1 < len(cutoffs.matrix):
        warn_of_data(
            f"No key of {where} was seen lately at the cutoffs from "
            f"{show_value(as_index(cutoffs)[used[-1] + 1])} on, so they get no labels. Check that "
            "the table is not stale, or raise `seen_within`."
        )


def _first_hole(
    cutoffs: Field, stops: np.ndarray, time: Field, vouched: bool
) -> tuple[str, np.ndarray] | None:
    """Its extent in words, and which periods it hits."""
    if len(time.matrix) < 2 * _MIN_LOST_ROWS or not len(stops):
        return None
    times = np.sort(on_one_scale(time.read()))
    starts, stops = on_one_scale(cutoffs.read()), on_one_scale(stops)
    for first, last in _holes(times, starts, stops, vouched):
        lost = np.minimum(stops, last) - np.maximum(starts, first)
        is_hit = (lost >= _MIN_PART * (stops - starts)) & (lost > 0)
        if is_hit.any():
            shown = (show_time(moment, time) for moment in (max(first, starts[0]), last))
            return "from {} to {}".format(*shown), is_hit
    return None


def _holes(
    times: np.ndarray, starts: np.ndarray, stops: np.ndarray, vouched: bool
) -> Iterator[tuple[float, float]]:
    """Stretches with no rows but strays, that are long against the periods and do not recur."""
    shortest = _MIN_PART * np.median(stops - starts)
    around = times.searchsorted(times + shortest, "right") - times.searchsorted(times - shortest)
    times = times[around >= _STRAY * np.median(around)]
    distinct = np.unique(times)
    if len(distinct) <= _RECURRENCES:
        return
    step = np.diff(distinct).min()  # a row dated by its day stands for all of that day
    firsts = np.append(min(starts[0], distinct[0]), distinct + step)
    lasts = np.append(distinct, firsts[-1] if vouched else max(stops[-1], firsts[-1]))
    low, high = np.quantile(times, [0.1, 0.9])
    usual_gap = (high - low + step) / (0.8 * len(times))
    is_long = lasts - firsts >= _AS_LONG * shortest
    firsts, lasts = firsts[is_long], lasts[is_long]
    lengths = lasts - firsts
    is_suspect = (lengths >= max(shortest, _MIN_LOST_ROWS * usual_gap)) & (lasts > starts[0])
    for j in np.flatnonzero(is_suspect & (firsts < stops[-1])):
        reach = _NEARBY * lengths[j]
        nearby = slice(lasts.searchsorted(firsts[j] - reach), firsts.searchsorted(lasts[j] + reach))
        if np.count_nonzero(lengths[nearby] >= _AS_LONG * lengths[j]) <= _RECURRENCES:
            yield firsts[j], lasts[j]


def _begun_day(time: Field) -> float | None:
    """The start of the last day, if an export stopped in the middle of it."""
    days = _days(time) if time.kind == "datetime" else np.floor(time.read())
    distinct, counts = np.unique(days, return_counts=True)
    if len(counts) <= _RECURRENCES:
        return None
    usual = counts[-1 - _COMPARED_DAYS : -1]
    is_beyond_chance = counts[-1] < usual.min() - 2 * np.sqrt(usual.min())
    if is_beyond_chance and counts[-1] < _BEGUN * usual.min():
        return float(on_one_scale(distinct[-1:])[0])
    return None


def _days(time: Field, later: int = 0) -> np.ndarray:
    """The midnight that starts each time's day, or a later one."""
    times = as_index(time)
    days = times.tz_localize(None).normalize() + pd.Timedelta(days=later)
    return from_wall_clock(days, times.tz).astype(time.dtype)


def _warn(time: Field, problem: str, cutoffs: Field, is_hit: np.ndarray) -> None:
    hit = as_index(cutoffs)[is_hit]
    warn_of_data(
        f"The time {time.name!r} of `elements` {problem}. That lies in the horizon of {len(hit)} "
        f"of the cutoffs, from {show_value(hit[0])} to {show_value(hit[-1])}, whose keys would "
        "look inactive. Unless nothing happened then, mend the table or leave those cutoffs out."
    )
