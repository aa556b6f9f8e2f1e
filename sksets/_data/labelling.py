"""Labels from what happened after each cutoff."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.spellings import warn_of_similar_keys
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import to_series
from sksets._data.readers.keys import Keys, arrange_in_time, match_keys
from sksets._data.readers.sources import Source, find_column, listed_labels, one_label, open_source
from sksets._data.readers.times import (
    as_index,
    check_comparable,
    check_same_zone,
    first_from,
    read_duration,
    read_moments,
    read_times,
)
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS
from sksets._data.store.table import expand, offsets_of

_AGGREGATES = ("any", "count", "sum", "mean", "max")


class _Timeline(NamedTuple):
    """A table's rows, key after key and ascending in time."""

    order: np.ndarray
    offsets: np.ndarray
    times: np.ndarray

    @classmethod
    def build(cls, keys: Keys, time: Field) -> "_Timeline":
        sizes, order = arrange_in_time(keys, time.read())
        return cls(order, offsets_of(sizes), time.read(order))

    def first_from(self, keys: np.ndarray, moment: Any) -> np.ndarray:
        moments = np.broadcast_to(moment, len(keys))
        return first_from(self.times, self.offsets[keys], self.offsets[keys + 1], moments)


def future_targets(
    elements: Any,
    by: Any,
    *,
    time: Any,
    cutoffs: Any,
    horizon: Any,
    column: Any = None,
    agg: str = "any",
    among: Any = None,
    seen_within: Any = None,
    until: Any = None,
) -> Any:
    """Label each key at each cutoff by its rows in the time that follows.

    Parameters
    ----------
    elements : pandas, polars or pyarrow table
        The events that make the target, one per row.
    by : str or list of str
        The key columns.
    time : str
        The column that dates each row, with timestamps or numbers.
    cutoffs : list of timestamps or numbers, or one of them
        The moments to predict from.
    horizon : str, timedelta or number
        The target covers the rows from the cutoff up to, but not at, cutoff plus horizon.
    column : str, default=None
        The numbers to aggregate, which "sum", "mean" and "max" need. Missing ones are skipped.
    agg : {"any", "count", "sum", "mean", "max"}, default="any"
        "any" is 1 if there is a row, or with `column` a value other than zero, and else 0. Where a
        mean or a maximum has no values, the result has no row.
    among : pandas, polars or pyarrow table, default=None
        The table, with the key and `time`, in which a key must have been seen before a cutoff to
        get a row there. By default, `elements`.
    seen_within : str, timedelta or number, default=None
        Count a key as seen only if it has a row this recently before the cutoff.
    until : timestamp or number, default=None
        When the data ends. No horizon may pass it. By default, the end of the day of the last row
        in `elements`, or the last number plus one.

    Returns
    -------
    table
        The key, ``cutoff`` and ``target``, sorted by cutoff and key, in the library of the table
        that the keys come from. Pass it to :func:`group_sets` as `sets`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksets import future_targets
    >>> orders = pd.DataFrame({"customer": ["al", "bo", "al", "bo"], "day": [1, 2, 12, 29]})
    >>> future_targets(orders, "customer", time="day", cutoffs=[10, 20], horizon=10)
      customer  cutoff  target
    0       al      10       1
    1       bo      10       0
    2       al      20       0
    3       bo      20       1
    """
    labels, time = listed_labels(by), one_label(time, "time")
    if not labels or {"cutoff", "target"} & set(labels):
        raise ValueError(
            f"`by` is {by!r}. Name the key, and call it neither 'cutoff' nor 'target'."
        )
    events = open_source(elements, ELEMENTS, "`elements`", labels)
    seen = events if among is None else open_source(among, ELEMENTS, "`among`", labels)
    event_times, seen_times = (
        read_times(find_column(s, time, "The time"), str(time), s.where) for s in (events, seen)
    )
    if not len(seen_times.matrix):
        raise ValueError(f"{seen.where} has no rows, so there is no key to label.")
    if len(event_times.matrix):
        check_comparable(event_times, events.where, seen_times, seen.where)
    values = _read_values(events, one_label(column, "column"), agg)

    moments = read_moments(cutoffs, "cutoffs", seen_times)
    if not len(moments.matrix):
        raise ValueError("`cutoffs` is empty. Pass at least one moment.")
    check_same_zone(seen_times, seen.where, moments, "the call")
    moments = moments.holding(np.unique(moments.read()))._replace(zone=seen_times.zone)
    of_dates = moments.kind == "datetime"
    length = read_duration(horizon, "horizon", of_dates)
    recently = None if seen_within is None else read_duration(seen_within, "seen_within", of_dates)
    _check_horizon(moments, length, event_times if len(event_times.matrix) else seen_times, until)

    keys = seen.read_keys()
    warn_of_similar_keys(keys.ids)
    past = future = _Timeline.build(keys, seen_times)
    if among is not None:
        matched = match_keys(events.read_keys(), events.where, keys.ids, seen.where, strict=False)
        if len(matched.codes) and (matched.codes < 0).all():
            warn_of_data(
                f"No key in {labels} of `elements` is in `among`, so no row counts towards any "
                "target. Spell the keys alike in both."
            )
        future = _Timeline.build(matched, event_times)
    values, ascending, found = values[future.order], keys.ids.argsort(), []
    for position, moment in enumerate(moments.read()):
        earliest = past.offsets[ascending]
        if recently is not None:
            earliest = past.first_from(ascending, moment - recently)
        active = ascending[past.first_from(ascending, moment) > earliest]
        starts, stops = (future.first_from(active, edge) for edge in (moment, moment + length))
        targets = _aggregate(values, starts, stops - starts, agg)
        kept = ~np.isnan(targets)
        found.append((active[kept], np.full(kept.sum(), position), targets[kept]))
    codes, positions, targets = map(np.concatenate, zip(*found, strict=True))
    rows = past.order[past.offsets[codes]]
    return _as_table(seen, rows, moments.holding(moments.read(positions)), targets)


def _read_values(source: Source, column: Hashable | None, agg: str) -> np.ndarray:
    if agg not in _AGGREGATES:
        raise ValueError(f"`agg` is {agg!r}. Choose one of {list(_AGGREGATES)}.")
    if column is None:
        if agg not in ("any", "count"):
            raise ValueError(f"agg={agg!r} needs `column`. Name the numbers to aggregate.")
        return np.ones(len(source.native))
    series = to_series(find_column(source, column, "`column`"))
    field = read_column(
        series.astype(object) if series.dtype == "category" else series, str(column)
    )
    if field.kind == "number":
        return field.read().astype(np.float64)
    if agg in ("any", "count"):
        return np.where(field.is_missing(), np.nan, 1.0)
    raise ValueError(
        f"Column {column!r} of {source.where} holds {field.describe()}, but agg={agg!r} needs "
        "numbers. Convert it, for example with pandas.to_numeric."
    )


def _check_horizon(cutoffs: Field, horizon: Any, time: Field, until: Any) -> None:
    """A horizon that the data does not cover would label every key as inactive."""
    if until is not None:
        given = read_moments(until, "until", cutoffs)
        check_comparable(time, "`elements`", given, "the call")
        end = as_index(given)[0]
    else:
        end = as_index(time.holding(time.read().max(keepdims=True)))[0]
        if time.kind == "datetime":
            day_after = end.tz_localize(None).normalize() + pd.Timedelta(days=1)
            end = day_after.tz_localize(end.tz, ambiguous=True, nonexistent="shift_forward")
        else:
            end += 1
    last = as_index(cutoffs)[-1]
    overshoot = last + horizon > end
    if overshoot and cutoffs.zone:  # the hour that a change of the clocks adds does not count
        overshoot = last.tz_localize(None) + horizon > end.tz_convert(last.tz).tz_localize(None)
    if overshoot:
        raise ValueError(
            f"The horizon of the cutoff {last} runs to {last + horizon}, past the end of the data: "
            f"the time {time.name!r} of `elements` is known only until {end}. Use cutoffs up to "
            f"{end - horizon} or a shorter horizon, or pass `until` if the data is complete for "
            "longer."
        )


def _aggregate(values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, agg: str) -> np.ndarray:
    """One target for each run of values. NaN where there is none."""
    chosen = pd.Series(values[expand(starts, sizes)])
    targets = np.full(len(sizes), np.nan if agg in ("mean", "max") else 0.0)
    targets[sizes > 0] = chosen.groupby(np.arange(len(sizes)).repeat(sizes)).agg(agg)
    return targets.astype(np.int64) if agg in ("any", "count") else targets


def _as_table(source: Source, rows: np.ndarray, cutoffs: Field, targets: np.ndarray) -> Any:
    """The keys are taken from the user's own table, so that they keep their types for a join."""
    if isinstance(source.native, pd.DataFrame):
        columns = {label: column.iloc[rows].array for label, column in source.keys.items()}
        return pd.DataFrame(columns | {"cutoff": as_index(cutoffs), "target": targets})
    native = source.native
    backend = nw.dependencies.get_pyarrow() if hasattr(native, "column_names") else None
    table = nw.from_native(backend.table(native) if backend else native, eager_only=True)
    table = table.select(*map(str, source.keys))[rows]
    moments, labels = (
        nw.new_series(name, values, backend=table.implementation)
        for name, values in (("cutoff", cutoffs.read()), ("target", targets))
    )
    if cutoffs.zone:
        zone = cutoffs.zone.removeprefix("UTC") or "UTC"  # Arrow writes a fixed offset as +01:00
        moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return table.with_columns(moments, labels).to_native()
