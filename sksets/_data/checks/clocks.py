"""Warnings that the times and the cutoffs are not on one clock, so that nothing is truly cut."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.warning import ENOUGH, NEARLY_ALL, warn_of_data
from sksets._data.readers.frames import to_series
from sksets._data.readers.times import nanoseconds
from sksets._data.store.export import as_value, show_value
from sksets._data.store.field import Field, to_pandas
from sksets._data.store.store import Store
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


class Times(NamedTuple):
    """The times of a table in the user's order, or the cutoffs."""

    field: Field
    where: str  # the table, for a message
    given: Any = None  # the user's own column

    @property
    def subject(self) -> str:
        return f"The time {self.field.name!r} of {self.where}"

    def sample(self) -> np.ndarray:
        return self.field.read(spaced(len(self.field.matrix), _SAMPLED_ROWS))


def check_clocks(store: Store, tables: dict[str, Times], cutoffs: Times | None) -> None:
    """`tables` has the times of those tables of the store that have any."""
    _warn_of_far_times(list(tables.values()), cutoffs and cutoffs.field)
    for name, times in tables.items():
        warn_of_calendar_codes(times)
        if cutoffs is not None:
            _warn_of_coarse_times(times, store.tables[store.table_names.index(name)], cutoffs.field)
            _warn_of_lost_nanoseconds(times, cutoffs)


def _warn_of_far_times(tables: list[Times], cutoffs: Field | None) -> None:
    """A wrong unit or epoch leaves a gap far longer than all the rest, also between tables."""
    tables = [times for times in tables if len(times.field.matrix) >= ENOUGH]
    if not tables or (len(tables) < 2 if cutoffs is None else len(cutoffs.matrix) < ENOUGH):
        return
    # Without cutoffs, the latest row of all stands for them.
    marks = np.unique(on_one_scale(cutoffs.read())) if cutoffs else np.array([np.inf])
    samples = [_seen_times(times, marks[-1]) for times in tables]
    marks = marks if cutoffs else np.array([max(sample[-1] for sample in samples)])
    # Put all the times on one line, and see whether its widest gap dwarfs the rest of it.
    ordered = np.sort(np.concatenate([marks, *samples]))
    gaps = np.diff(ordered)
    widest = gaps.argmax()
    rest = ordered[-1] - ordered[0] - gaps[widest]
    if not gaps[widest] > _FAR * rest > 0:
        return

    edge = ordered[widest]  # the last time before the gap
    for (times, sample), mark in product(zip(tables, samples, strict=True), marks[[-1, 0]]):
        far = sample[(sample <= edge) != (mark <= edge)]
        if len(far):
            other = "the latest rows" if cutoffs is None else "the cutoff"
            warn_of_data(
                f"{times.subject} has values such as {show_time(far[0], times.field)}, far "
                f"from {other} at {show_time(mark, times.field)}, so the sets may hold their "
                "future, or nothing. Check the unit of each, as in "
                "pandas.to_datetime(..., unit='s')."
            )
            return


def _seen_times(times: Times, latest_cutoff: float) -> np.ndarray:
    """Ascending, without strays. Rows after all the cutoffs count only if there are no others."""
    ordered = np.sort(on_one_scale(times.sample()))
    n_strays = int(_STRAYS * len(ordered))
    ordered = ordered[n_strays : len(ordered) - n_strays]
    return ordered[ordered < latest_cutoff] if ordered[0] < latest_cutoff else ordered


def show_time(moment: float, like: Field) -> str:
    """From `on_one_scale`."""
    return show_value(as_value(moment, like), 6)


def _warn_of_coarse_times(times: Times, table: Table, cutoffs: Field) -> None:
    """A row dated by its day counts as its midnight, and so may be seen before it happened."""
    filled, zone = np.flatnonzero(table.sizes), times.field.zone
    if table.time is None or len(filled) < _MIN_SHARED_STEPS or len(times.field.matrix) < ENOUGH:
        return
    latest = wall_clock(table.time.read(table.stops[filled] - 1), zone)
    step, ends = _step_and_ends(wall_clock(times.sample(), zone), latest)
    is_shared = wall_clock(cutoffs.read(filled), cutoffs.zone) < ends
    if is_shared.sum() >= _MIN_SHARED_STEPS:
        example = to_pandas(cutoffs, filled[is_shared][:1])[0]
        warn_of_data(
            f"{times.subject} counts only to the {step}, but cutoffs such as {example} fall inside "
            f"one. So {is_shared.sum():,} sets hold rows that may have happened after their "
            "cutoff. Round the cutoffs down, or date each row by when it was known."
        )


def _step_and_ends(rows: np.ndarray, starts: np.ndarray) -> tuple[str, np.ndarray]:
    """The step to which the `rows` are rounded, and the end of the one at each start."""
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


def _warn_of_lost_nanoseconds(times: Times, cutoffs: Times) -> None:
    """A row that is under a microsecond before its cutoff is taken to be at it."""
    moments = to_series(cutoffs.given)
    beyond = nanoseconds(moments)
    if not beyond.any():
        return
    by_microsecond = pd.Series(nanoseconds(to_series(times.given)), times.field.read())
    earliest = by_microsecond.groupby(level=0).min()
    is_lost = earliest.reindex(cutoffs.field.read()[: len(beyond)]).to_numpy() < beyond
    if is_lost.any():
        warn_of_data(
            f"{times.subject} has rows only nanoseconds before a cutoff, such as "
            f"{moments.iloc[is_lost.argmax()]}. Times count to the microsecond, so those rows are "
            'left out. Move the cutoffs by a microsecond, or pass both as .astype("int64").'
        )


def warn_of_calendar_codes(times: Times) -> None:
    problem = calendar_codes(times.sample()) if times.field.kind == "number" else None
    if problem:
        warn_of_data(f"{times.subject} {problem}")


def calendar_codes(values: np.ndarray) -> str | None:
    """The rest of a sentence, if these numbers are dates such as 20231215. None may be missing."""
    distinct = np.unique(values)
    if len(distinct) >= ENOUGH:  # either end may stand for "none", as 0 and 99991231 do
        is_real = np.ones(len(distinct), bool)
        is_real[[0, -1]] = distinct[0] > distinct[1] / 2, distinct[-1] / 2 < distinct[-2]
        distinct = distinct[is_real]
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
