"""Refusing times and cutoffs that are not on one clock, so that nothing is truly cut."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.warning import ENOUGH
from sksets._data.parsing.dates import code_format
from sksets._data.readers.frames import to_series
from sksets._data.readers.times import nanoseconds, sample_times
from sksets._data.store.export import as_value, show_value
from sksets._data.store.field import Field, to_pandas
from sksets._data.store.store import describe_table
from sksets._data.store.times import DAY, on_one_scale

_STRAYS = 0.005  # of the rows at each end, which are left out of their range
_FAR = 3  # times the stretch that all the times and cutoffs take up, but for the gap
# A wrong unit or epoch moves dates by decades. Under this, a table is merely old.
_MIN_DATE_GAP = 10 * 365 * DAY
_MISREAD = np.datetime64("1970-01")  # where today falls if its seconds are taken for a smaller unit
_CODED_WEEKS = (190001, 209953)


def check_clocks(times: dict[str, Field], cutoffs: Field | None) -> None:
    """`times` are samples of the user's tables, with the rows that the store leaves out."""
    samples = {describe_table(name): time for name, time in times.items() if len(time.matrix)}
    for where, sample in samples.items():
        check_calendar_codes(sample, where)
    if not is_allowed("calendar_codes"):  # which leave a wide gap at the end of each year
        _check_far_times(samples, cutoffs)


def _check_far_times(times: dict[str, Field], cutoffs: Field | None) -> None:
    """A wrong unit or epoch leaves a gap far longer than all the rest, also between tables."""
    # It takes many rows and sets to tell that from one lapsed key, unless the dates give it away.
    firsts = [time.read()[0] for time in times.values() if time.kind == "datetime"]
    enough = 1 if any(first.astype(_MISREAD.dtype) == _MISREAD for first in firsts) else ENOUGH
    times = {where: time for where, time in times.items() if len(time.matrix) >= enough}
    if not times or (len(times) < 2 if cutoffs is None else len(cutoffs.matrix) < enough):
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
    least = _MIN_DATE_GAP * any(time.kind == "datetime" for time in times.values())
    if not gaps[widest] > _FAR * rest > 0 or gaps[widest] < least:
        return

    edge = ordered[widest]  # the last time before the gap
    for (where, sample), mark in product(zip(times, samples, strict=True), marks[[-1, 0]]):
        if len(far := sample[(sample <= edge) != (mark <= edge)]):
            refuse(
                "time_unit",
                f"The time {times[where].name!r} of {where} has values such as "
                f"{show_time(far[0], times[where])}, far from the "
                f"{'cutoff' if cutoffs else 'latest rows'} at {show_time(mark, times[where])}, so "
                "the sets may hold their future, or nothing. Check the unit of each, as in "
                "pandas.to_datetime(..., unit='s').",
            )


def _seen_times(time: Field, latest_cutoff: float) -> np.ndarray:
    """Ascending, without strays. Rows after all the cutoffs count only if there are no others."""
    ordered = np.sort(on_one_scale(time.read()))
    n_strays = int(_STRAYS * len(ordered))
    ordered = ordered[n_strays : len(ordered) - n_strays]
    return ordered[ordered < latest_cutoff] if ordered[0] < latest_cutoff else ordered


def show_time(moment: float, like: Field) -> str:
    """From `on_one_scale`."""
    return show_value(as_value(moment, like), 6)


def check_lost_nanoseconds(time: Field, given: Any, cutoffs: Field, given_cutoffs: Any) -> None:
    """A row under a microsecond before its cutoff is taken to be at it. `given` are the user's."""
    beyond = nanoseconds(to_series(given_cutoffs))
    if not beyond.any() or not len(time.matrix):
        return
    earliest = pd.Series(nanoseconds(to_series(given))).groupby(time.read()).min()
    is_lost = earliest.reindex(cutoffs.read()).to_numpy() < beyond
    if is_lost.any():
        refuse(
            "time_unit",
            f"The time {time.name!r} has rows only nanoseconds before a cutoff, such as "
            f"{to_pandas(cutoffs, is_lost)[0]}. Times count to the microsecond, so those rows "
            "would be left out. Move the cutoffs by a microsecond, or pass both as integers.",
        )


def check_calendar_codes(time: Field, where: str) -> None:
    """For the codes that were not read as dates: weeks, and those beside other numbers."""
    values = sample_times(time).read()
    if time.kind != "number" or not len(values) or float(values.max()) < _CODED_WEEKS[0]:
        return
    distinct = np.unique(values)
    are_weeks = (
        len(distinct) >= ENOUGH
        and _CODED_WEEKS[0] <= distinct[0] < distinct[-1] <= _CODED_WEEKS[1]
        and np.isin(distinct % 100, np.arange(1, 54)).all()
    )
    if are_weeks or code_format(distinct):
        refuse(
            "calendar_codes",
            f"The time {time.name!r} of {where} holds calendar codes such as "
            f"{int(distinct[len(distinct) // 2])}, which as plain numbers jump at the end of each "
            "month or year. They are read as dates only if they count no weeks and all the times "
            "and cutoffs are valid dates. Parse them with pandas.to_datetime.",
        )
