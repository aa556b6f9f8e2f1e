"""Rows that are dated only by a step of time, such as a day or a month.

Such a row bears the step's first instant, but may have happened at any time in it. So a cutoff
inside the step must not see the row, and the label after that cutoff counts it.
"""

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed
from sksets._data.readers.times import as_compared, first_from, sample_times
from sksets._data.store.field import Field
from sksets._data.store.times import DATETIME, DAY, from_wall_clock, wall_clock

# numpy's unit for a step, and the days from the start of 1970 to the start of one.
_Step = tuple[str, int]
_DAYS: _Step = ("D", 0)
# The longest first, each with the distinct dates that it takes to rule out chance. A week starts on
# Monday or on Sunday.
_LONGER_STEPS = {("Y", 0): 3, ("3M", 0): 6, ("M", 0): 3, ("W", 4): 6, ("W", 3): 6}
_AT_STARTS = 0.99  # of the rows. Weekly events, such as races, have more exceptions than this
_PEAK = 3  # times as many rows at midnight as at any other time of day, which hourly rows lack
_DAY_LENGTHS = [DAY * 10**digits for digits in (9, 6, 3, 0)]  # from nanoseconds to seconds


def step_starts(time: Field, cutoffs: Field) -> np.ndarray:
    """Where the step of `time` that holds each cutoff starts. With no steps, the cutoff itself."""
    moments = cutoffs.read()
    if not len(time.matrix) or is_allowed("coarse_times"):
        return moments
    rows = sample_times(time).read()
    if time.kind == "number":
        size = _step_of_numbers(rows.astype(np.float64))
        return moments // size * size if size else moments
    # Local dates that were converted to UTC are still midnights in the cutoffs' zone.
    for zone in dict.fromkeys([time.zone, cutoffs.zone]):
        if step := _step_of_dates(wall_clock(rows, zone)):
            starts = _rounded_down(wall_clock(moments, zone), step)
            return from_wall_clock(pd.DatetimeIndex(starts), zone) if zone else starts
    return moments


def first_hidden(
    times: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    cutoffs: np.ndarray,
    floors: np.ndarray,
) -> np.ndarray:
    """In each ascending run of times, the first position that its cutoff does not see.

    `floors` come from `step_starts`. A row exactly at its floor has only a date. One after it has a
    time of day too, and is seen unless the same run has a row with only that date.
    """
    stops = first_from(times, starts, stops, cutoffs)
    if not len(times) or (floors == cutoffs).all():
        return stops
    in_step = first_from(times, starts, stops, floors)
    is_dated = np.equal(*as_compared(times.take(in_step, mode="clip"), floors))
    return np.where(is_dated, in_step, stops)


def _step_of_numbers(rows: np.ndarray) -> int | None:
    """A day, if they count the seconds to midnights, and else 1 if they are whole."""
    if rows.any() and not (rows % DAY).any():
        return next(size for size in _DAY_LENGTHS if not (rows % size).any())
    return None if (rows % 1).any() else 1


def _step_of_dates(rows: np.ndarray) -> _Step | None:
    times_of_day = rows.view(np.int64) % (DAY * 10**6)
    if times_of_day.all():
        return None
    others = np.unique(times_of_day[times_of_day > 0], return_counts=True)[1]
    if len(rows) - others.sum() <= _PEAK * others.max(initial=0):
        return None
    for step, least in _LONGER_STEPS.items():
        at_starts = rows[_rounded_down(rows, step) == rows]
        if len(at_starts) >= _AT_STARTS * len(rows) and len(np.unique(at_starts)) >= least:
            return step
    return _DAYS


def _rounded_down(moments: np.ndarray, step: _Step) -> np.ndarray:
    unit, offset = f"datetime64[{step[0]}]", np.timedelta64(step[1], "D")
    return (moments - offset).astype(unit).astype(DATETIME) + offset
