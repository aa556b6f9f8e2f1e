"""Whether a table of events covers each label's period. Where it does not, keys look inactive."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.clocks import show_time
from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.lengths import moved
from sksets._data.readers.times import as_compared, as_index
from sksets._data.store.export import show_value
from sksets._data.store.field import Field
from sksets._data.store.times import from_wall_clock, on_one_scale, wall_clock

_MIN_PART = 0.1  # of a label's period, that a hole must take
_STRAY = 0.05  # of the usual number of rows nearby, under which a row does not fill a hole
_MIN_LOST_ROWS = 15  # that a hole would have held at the table's usual rate
# A gap is ordinary, like a night or a weekend, if it recurs: this many others, at least a part as
# long, lie within some multiple of its length.
_RECURRENCES, _AS_LONG, _NEARBY = 4, 0.5, 20
_GOES_ON = 0.2  # of its usual number of rows, that a feed has in a stretch where it is whole
_CHANCE_GAPS = 3  # usual gaps between events. One first event in twenty takes longer to come
_COMPARED_DAYS = 14  # before the last one
_BEGUN = 0.6  # of the fewest rows on those days, under which the last day has only begun


def end_of_data(time: Field) -> Field:
    """The end of the last row's day, or the last number plus one."""
    last = time.holding(time.read().max(keepdims=True))
    return last.holding(_days(last, later=1) if time.kind == "datetime" else last.read() + 1)


def check_horizon(cutoffs: Field, horizon: Any, time: Field, end: Field) -> None:
    """Refuse cutoffs whose labels need data from after its `end`."""
    stops = cutoffs.holding(moved(cutoffs.read(), horizon, cutoffs.zone))
    last, stop, known = as_index(cutoffs)[-1], as_index(stops)[-1], as_index(end)[0]
    if stop > known:
        reach, other = (f"reach to {stop},", " or a shorter horizon") if horizon else ("start", "")
        raise ValueError(
            f"The labels at the cutoff {last} {reach} past the end of the data: "
            f"the time {time.name!r} of `elements` is known only until {known}. Use cutoffs up to "
            f"{known - horizon}{other}, or pass `until` if the data is complete for longer."
        )


def check_holes(
    cutoffs: Field, stops: np.ndarray, time: Field, among: Field | None, vouched: bool
) -> None:
    """Refuse a stretch with no events, unless `among` goes on and so shows that the feed is whole.

    That excuses only a pause, and not a feed that has yet to begin or that has ended. A label
    covers from its cutoff to its stop. `vouched` says that the user gave `until`.
    """
    for first, last, stretch, is_hit in _holes_in_periods(cutoffs, stops, time, vouched):
        earliest, latest = on_one_scale(np.array([time.read().min(), time.read().max()]))
        if among is None or last <= earliest or first > latest or not _goes_on(among, first, last):
            _refuse(time, f"has few rows or none {stretch}", cutoffs, is_hit)


def check_blanks(cutoffs: Field, stops: np.ndarray, time: Field, values: Field) -> None:
    """Refuse a stretch in which a column has no values, while the rows go on."""
    is_present = ~values.is_missing()
    if is_present.all() or not len(stops):
        return
    if not is_present.any():
        _refuse(time, f"has no values of {values.name!r}", cutoffs, np.ones(len(stops), bool))
    ends = np.minimum(*as_compared(stops, time.read().max(keepdims=True)))
    present = time.holding(time.read()[is_present])
    for first, last, stretch, is_hit in _holes_in_periods(cutoffs, ends, present, vouched=False):
        if _goes_on(time, first, last):
            _refuse(time, f"has few values of {values.name!r} or none {stretch}", cutoffs, is_hit)


def check_first_event(cutoffs: Field, stops: np.ndarray, time: Field) -> None:
    """Refuse a period that begins well before the events do: they may not have been logged yet."""
    times, starts, ends = (on_one_scale(own) for own in (time.read(), cutoffs.read(), stops))
    waits, usual_gap = times.min() - starts, np.ptp(times) / len(times)
    is_hit = waits > np.maximum(_MIN_PART * (ends - starts), _CHANCE_GAPS * usual_gap)
    is_hit |= times.min() >= ends
    if is_hit.any():
        problem = f"has no rows before the first event, at {show_time(times.min(), time)}"
        _refuse(time, problem, cutoffs, is_hit)


def _holes_in_periods(
    cutoffs: Field, stops: np.ndarray, time: Field, vouched: bool
) -> Iterator[tuple[float, float, str, np.ndarray]]:
    """Each hole that takes a part of some period: its ends, in words too, and a mask of those."""
    if len(time.matrix) < 2 * _MIN_LOST_ROWS or not len(stops):
        return
    starts, stops = on_one_scale(cutoffs.read()), on_one_scale(stops)
    for first, last in _holes(np.sort(on_one_scale(time.read())), starts, stops, vouched):
        lost = np.minimum(stops, last) - np.maximum(starts, first)
        is_hit = (lost >= _MIN_PART * (stops - starts)) & (lost > 0)
        if is_hit.any():
            first = max(first, starts[0])
            yield first, last, f"from {show_time(first, time)} to {show_time(last, time)}", is_hit


def _goes_on(time: Field, first: float, last: float) -> bool:
    """Whether a stretch has a fair part of the rows that the table's mean rate would give it."""
    times = on_one_scale(time.read())
    n_inside = np.count_nonzero((times > first) & (times < last))
    return bool(n_inside * np.ptp(times) > _GOES_ON * len(times) * (last - first))


def warn_of_no_keys(cutoffs: Field, used: np.ndarray, time: Field, where: str) -> None:
    """`used` are the positions of the cutoffs at which some key counts."""
    if len(time.matrix) >= 2 * _MIN_LOST_ROWS and len(used) and used[-1] + 1 < len(cutoffs.matrix):
        warn_of_data(
            f"No key of {where} was seen lately at the cutoffs from "
            f"{show_value(as_index(cutoffs)[used[-1] + 1])} on, so they get no labels. Check that "
            "the table is not stale, or raise `seen_within`."
        )


def _holes(
    times: np.ndarray, starts: np.ndarray, stops: np.ndarray, vouched: bool
) -> Iterator[tuple[float, float]]:
    """Stretches with no rows but strays, that are long against the periods and do not recur.

    First drop the rows that have few others around them. A gap between the rest is suspect if the
    table's usual rate would have put many rows in it, and a hole if few like it lie nearby.
    """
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


def check_last_day(cutoffs: Field, stops: np.ndarray, time: Field) -> None:
    """An export may have stopped in the middle of its last day."""
    days = _days(time) if time.kind == "datetime" else np.floor(time.read())
    distinct, counts = np.unique(on_one_scale(days), return_counts=True)
    if len(counts) <= _RECURRENCES or len(days) < 2 * _MIN_LOST_ROWS:
        return
    fewest, is_hit = counts[-1 - _COMPARED_DAYS : -1].min(), on_one_scale(stops) > distinct[-1]
    if is_hit.any() and counts[-1] < min(_BEGUN * fewest, fewest - 2 * np.sqrt(fewest)):
        day = show_time(distinct[-1], time)
        fix = "If that day is complete, say so with `until`. Otherwise"
        _refuse(time, f"has far fewer rows than usual from {day}", cutoffs, is_hit, fix)


def _days(time: Field, later: int = 0) -> np.ndarray:
    """The midnight that starts each time's day, or a later one."""
    days = wall_clock(time.read(), time.zone).astype("datetime64[D]") + later
    return from_wall_clock(pd.DatetimeIndex(days), time.zone)


def _refuse(
    time: Field,
    problem: str,
    cutoffs: Field,
    is_hit: np.ndarray,
    fix: str = "Unless nothing happened then,",
) -> None:
    hit = as_index(cutoffs)[is_hit]
    refuse(
        "holes",
        f"The time {time.name!r} of `elements` {problem}. That lies in the horizon of {len(hit)} "
        f"of the cutoffs, from {show_value(hit[0])} to {show_value(hit[-1])}, whose keys would "
        f"look inactive. {fix} mend the table or leave those cutoffs out.",
    )
