"""Moments as they are stored, in microseconds of UTC, and as a clock in their zone shows them."""

import datetime as dt
import os
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data

DATETIME = np.dtype("datetime64[us]")
DAY = 86_400  # seconds


def span(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """As float64, and in seconds for dates. Subtracting first makes it exact, whatever the date."""
    if not earlier.size or not later.size:  # a table with no rows may have times of any kind
        return np.zeros(np.broadcast_shapes(earlier.shape, later.shape))
    difference = later - earlier
    if difference.dtype.kind == "m":
        return difference / np.timedelta64(1, "s")
    return difference.astype(np.float64)


def on_one_scale(moments: np.ndarray) -> np.ndarray:
    """As float64, with dates in seconds."""
    return span(np.zeros(1, moments.dtype), moments)


def as_moments(index: pd.Index) -> np.ndarray:
    """Values that compare with those of a time column: numbers, or microseconds in UTC."""
    return index.to_numpy(DATETIME if index.dtype.kind == "M" else None)


def in_zone(moments: np.ndarray, zone: Any) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(moments)
    return times.tz_localize("UTC").tz_convert(zone) if zone else times


def wall_clock(moments: np.ndarray, zone: Any) -> np.ndarray:
    """What a clock in the zone shows at each moment. With no zone, that is the moment itself."""
    return in_zone(moments, zone).tz_localize(None).to_numpy() if zone else moments


def from_wall_clock(times: pd.DatetimeIndex, zone: Any) -> np.ndarray:
    """The moments at which a clock in the zone shows these times."""
    is_summer = np.ones(len(times), bool)  # of an hour that comes twice, the first
    return as_moments(times.tz_localize(zone, is_summer, "shift_forward"))


def zone_name(zone: Any, column: Any) -> str:
    """Return a name from which pandas rebuilds a time zone."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    offset = zone.utcoffset(None)
    if offset is not None:
        return str(dt.timezone(offset))
    # dateutil's zones know at most the file that they were read from, which may be a link.
    file = str(getattr(zone, "_filename", ""))
    if os.path.isabs(file):
        file = file if "zoneinfo/" in file else os.path.realpath(file)
        file = file.partition("zoneinfo/")[2]
    if file:
        return file
    warn_of_data(
        f"Column {column!r} has the time zone {zone!r}, which has no name, so its hours and days "
        "are read in UTC. Name the zone, as in .dt.tz_convert('Europe/Paris')."
    )
    return "UTC"


def warn_of_several_zones(name: str, zones: Collection[str], chosen: str | None) -> None:
    warn_of_data(
        f"Column {name!r} has timestamps in several time zones, such as {sorted(zones)[:3]}. Their "
        f"hours and weekdays are all read in {chosen}, so the local ones are lost. To keep those, "
        "add the local hour as a column. Converting the column to one zone ends this warning."
    )
