"""Warnings that the times and the cutoffs are not on one clock, so that nothing is truly cut."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.warning import ENOUGH, NEARLY_ALL, warn_of_data
from sksets._data.readers.frames import to_series
from sksets._data.readers.times import nanoseconds
from sksets._data.store.export import as_value, show_value
from sksets._data.store.field import Field, to_pandas
from sksets._data.store.store import Store, describe_table
from sksets._data.store.table import Table, spaced
from sksets._data.store.times import on_one_scale, wall_clock

_SAMPLED_ROWS = 4096  # few, since group_sets also serves requests
_STRAYS = 0.005  # of the rows at each end, which are left out of their range
_FAR = 3  # times the stretch that all the times and cutoffs take up, but for the gap
_MIN_STEPS = 3  # distinct times, to tell that they are rounded
_MIN_SHARED_STEPS = 5  # sets that have a row in their cutoff's own day, or other step
# The steps to which dates are rounded, the coarsest first. A week may start on any day.
_STEPS = {
    "Y": "year",
    "M": "month",
    "W": "week",
    "D": "day",
    "h": "hour",
    "m": "minute",
    "s": "second",
}
# By their number of digits: the least and the most of each pair of digits after the year. Two
# digits alone are a month or a week.
_CODE_PARTS = [(1, 12), (1, 31), (0, 23), (0, 59), (0, 59)]
_CODES = {6: [(1, 53)]} | {4 + 2 * n: _CODE_PARTS[:n] for n in (2, 3, 4, 5)}
_CODE_YEARS = (1900, 2099)
_MAX_CHANCE = 1e-4  # that other numbers pass for codes


def check_clocks(store: Store, times: list[Field | None], cutoffs: Field | None) -> None:
    """`times` are those of the user's tables, with the rows that the store leaves out."""
    samples = {
        table: _sample(time) for table, time in zip(store.tables, times, strict=True) if time
    }
    _warn_of_far_times(samples, cutoffs)
    for table, sample in samples.items():
        warn_of_calendar_codes(sample, describe_table(table.name))
        if cutoffs is not None:
            _warn_of_coarse_times(sample, table, cutoffs)


def _sample(time: Field) -> Field:
    return time.holding(time.read(spaced(len(time.matrix), _SAMPLED_ROWS)))


def _warn_of_far_times(times: dict[Table, Field], cutoffs: Field | None) -> None:
    """A wrong unit or epoch leaves a gap far longer than all the rest, also between tables."""
    times = {table: time for table, time in times.items() if len(time.matrix) >= ENOUGH}
    if not times or (len(times) < 2 if cutoffs is None else len(cutoffs.matrix) < ENOUGH):
        return
    # Without cutoffs, the latest row of all stands for them.
    marks = np.unique(on_one_scale(cutoffs.read())) if cutoffs else np.array([np.inf])
    samples = [_seen_times(time, marks[-1]) for time in times.values()]
    marks = marks if cutoffs else np.array([max(sample[-1] for sample in samples)])
    # Put all the times on one line, and see whether its widest gap dwarfs the rest of it.
    ordered = np.sort(np.concatenate([marks, *samples]))
    gaps = np.diff(ordered)
    widest = gaps.argmax()
    rest = ordered[-1] - ordered[0] - gaps[widest]
    if not gaps[widest] > _FAR * rest > 0:
        return

    edge = ordered[widest]  # the last time before the gap
    for (table, sample), mark in product(zip(times, samples, strict=True), marks[[-1, 0]]):
        far = sample[(sample <= edge) != (mark <= edge)]
        if len(far):
            other = "the latest rows" if cutoffs is None else "the cutoff"
            warn_of_data(
                f"The time {times[table].name!r} of {describe_table(table.name)} has values such "
                f"as {show_time(far[0], times[table])}, far from {other} at "
                f"{show_time(mark, times[table])}, so the sets may hold their future, or nothing. "
                "Check the unit of each, as in pandas.to_datetime(..., unit='s')."
            )
            return


def _seen_times(time: Field, latest_cutoff: float) -> np.ndarray:
    """Ascending, without strays. Rows after all the cutoffs count only if there are no others."""
    ordered = np.sort(on_one_scale(time.read()))
    n_strays = int(_STRAYS * len(ordered))
    ordered = ordered[n_strays : len(ordered) - n_strays]
    return ordered[ordered < latest_cutoff] if ordered[0] < latest_cutoff else ordered


def show_time(moment: float, like: Field) -> str:
    """From `on_one_scale`."""
    return show_value(as_value(moment, like), 6)


def _warn_of_coarse_times(time: Field, table: Table, cutoffs: Field) -> None:
    """A row dated by its day counts as its midnight, and so may be seen before it happened."""
    filled, zone = np.flatnonzero(table.sizes), time.zone
    if table.time is None or len(filled) < _MIN_SHARED_STEPS or len(time.matrix) < ENOUGH:
        return
    latest = wall_clock(table.time.read(table.stops[filled] - 1), zone)
    step, ends = _step_and_ends(wall_clock(time.read(), zone), latest)
    is_shared = wall_clock(cutoffs.read(filled), cutoffs.zone) < ends
    if is_shared.sum() >= _MIN_SHARED_STEPS:
        example = to_pandas(cutoffs, filled[is_shared][:1])[0]
        warn_of_data(
            f"The time {time.name!r} of {describe_table(table.name)} counts only to the {step}, "
            f"but cutoffs such as {example} fall inside one. So {is_shared.sum():,} sets hold rows "
            "that may have happened after their cutoff. Round the cutoffs down, or date each row "
            "by when it was known."
        )


def _step_and_ends(rows: np.ndarray, starts: np.ndarray) -> tuple[str, np.ndarray]:
    """The step to which the `rows` are rounded, and the end of the one at each start.

    For numbers, that is their greatest common divisor. For dates, it is the coarsest unit at whose
    start nearly all of them lie.
    """
    if rows.dtype.kind != "M":
        whole = np.unique(rows[(rows % 1 == 0) & (np.abs(rows) < 2**63)]).astype(np.int64)
        if np.mean(rows % 1 == 0) < NEARLY_ALL:
            return "", starts
        size = int(np.gcd.reduce(whole)) if len(whole) >= ENOUGH else 1  # such as 86,400 seconds
        return "whole number" if size == 1 else f"multiple of {size:,}", starts + size
    for unit, step in _STEPS.items():
        dtype = f"datetime64[{unit}]"
        offset = rows[0].astype("datetime64[D]") - np.datetime64(0, "D") if unit == "W" else 0
        is_rounded = (rows - offset == (rows - offset).astype(dtype)).mean() >= NEARLY_ALL
        # A few dates may all be the first of a month, or one weekday, by chance.
        if is_rounded and len(np.unique(rows)) >= _MIN_STEPS:
            return step, (starts - offset).astype(dtype) + 1 + offset
    return "", starts


def warn_of_lost_nanoseconds(time: Field, given: Any, cutoffs: Field, given_cutoffs: Any) -> None:
    """A row under a microsecond before its cutoff is taken to be at it. `given` are the user's."""
    beyond = nanoseconds(to_series(given_cutoffs))
    if not beyond.any():
        return
    earliest = pd.Series(nanoseconds(to_series(given))).groupby(time.read()).min()
    is_lost = earliest.reindex(cutoffs.read()).to_numpy() < beyond
    if is_lost.any():
        warn_of_data(
            f"The time {time.name!r} has rows only nanoseconds before a cutoff, such as "
            f"{to_pandas(cutoffs, is_lost)[0]}. Times count to the microsecond, so those rows are "
            'left out. Move the cutoffs by a microsecond, or pass both as .astype("int64").'
        )


def warn_of_calendar_codes(time: Field, where: str) -> None:
    problem = calendar_codes(_sample(time).read()) if time.kind == "number" else None
    if problem:
        warn_of_data(f"The time {time.name!r} of {where} {problem}")


def calendar_codes(values: np.ndarray) -> str | None:
    """The rest of a sentence, if these numbers are dates such as 20231215. None may be missing."""
    distinct = np.unique(values)
    if len(distinct) >= ENOUGH:  # either end may stand for "none", as 0 and 99991231 do
        distinct = distinct[(distinct > distinct[1] / 2) & (distinct / 2 < distinct[-2])]
    n_digits = len(str(int(distinct[0]))) if len(distinct) else 0
    if n_digits not in _CODES or (distinct % 1).any():
        return None
    # Take two digits at a time from the right. Each pair must be a possible second, minute, hour,
    # day or month, and what is left a year. The fewer values fit a pair, the less likely is chance.
    rest, chance = distinct.astype(np.int64), 1.0
    for least, most in reversed(_CODES[n_digits]):
        rest, part = np.divmod(rest, 100)
        if part.min() < least or part.max() > most:
            return None
        chance *= (most - least + 1 if n_digits > 6 else max(part.max(), 12)) / 100
    if rest[0] < _CODE_YEARS[0] or rest[-1] > _CODE_YEARS[1] or chance ** len(rest) > _MAX_CHANCE:
        return None
    pattern = "%Y%m%d%H%M%S"[: n_digits - 2]
    return (
        f"holds calendar codes such as {int(distinct[-1])}, but is read as plain numbers, which "
        "jump at the end of each month or year. Parse it, for example with "
        f"pandas.to_datetime(column.astype(str), format={pattern!r})."
    )
