"""Labels from what happened after each cutoff."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.clocks import Times, warn_of_calendar_codes
from sksets._data.checks.coverage import check_horizon, end_of_data, warn_of_holes
from sksets._data.checks.spellings import warn_of_similar_keys
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import to_series
from sksets._data.readers.keys import Keys, arrange_in_time, match_keys
from sksets._data.readers.lengths import moved, read_length
from sksets._data.readers.sources import Source, find_column, listed_labels, one_label, open_source
from sksets._data.readers.times import (
    as_compared,
    as_index,
    check_comparable,
    check_same_zone,
    first_from,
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

    def first_from(self, keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return first_from(self.times, self.offsets[keys], self.offsets[keys + 1], moments)

    def seen(self, moments: np.ndarray, since: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Key after key, each with the positions of the moments before which it has a row.

        With `since`, that row must be no older than the moment's own. Each row serves the moments
        up to the key's next row, so the work grows with the rows and the result, not their product.
        """
        times, moments = as_compared(self.times, moments)
        firsts = moments.searchsorted(times, "right")
        stops = np.append(firsts[1:], 0)
        stops[self.offsets[1:] - 1] = len(moments)
        if since is not None:
            _, since = as_compared(self.times, since)
            lowest = np.minimum.accumulate(since[::-1])[::-1]  # months' ends may break their order
            stops = np.minimum(stops, lowest.searchsorted(times, "right"))
        counts = np.maximum(stops - firsts, 0)
        rows, positions = np.arange(len(times)).repeat(counts), expand(firsts, counts)
        is_recent = slice(None) if since is None else times[rows] >= since[positions]
        keys = np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))
        return keys[rows[is_recent]], positions[is_recent]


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
    elements : table
        The events that make the target, one per row, in any table that :func:`group_sets` takes.
    by : str or list of str
        The key columns.
    time : str
        The column that dates each row, with timestamps or numbers.
    cutoffs : list of timestamps or numbers, or one of them
        The moments to predict from.
    horizon : str, timedelta, pandas.DateOffset or number
        The target covers the rows from the cutoff up to, but not at, cutoff plus horizon.
    column : str, default=None
        The numbers to aggregate, which "sum", "mean" and "max" need. Missing ones are skipped.
    agg : {"any", "count", "sum", "mean", "max"}, default="any"
        "any" is 1 if there is a row, or with `column` a value other than zero, and else 0. Where a
        mean or a maximum has no values, the result has no row.
    among : table, default=None
        The table, with the key and `time`, in which a key must have been seen before a cutoff to
        get a row there. By default, `elements`.
    seen_within : str, timedelta, pandas.DateOffset or number, default=None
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
    column = one_label(column, "column")
    events = seen = open_source(
        elements, ELEMENTS, "`elements`", labels, {time, column}.__contains__
    )
    if among is not None:
        seen = open_source(among, ELEMENTS, "`among`", labels, {time}.__contains__)
    event_times, seen_times = (
        read_times(find_column(s, time, "The time"), str(time), s.where) for s in (events, seen)
    )
    if not len(seen_times.matrix):
        raise ValueError(f"{seen.where} has no rows, so there is no key to label.")
    if len(event_times.matrix):
        check_comparable(event_times, events.where, seen_times, seen.where)
    values = _read_values(events, column, agg)

    moments = read_moments(cutoffs, "cutoffs", seen_times)
    if not len(moments.matrix):
        raise ValueError("`cutoffs` is empty. Pass at least one moment.")
    check_same_zone(seen_times, seen.where, moments, "the call")
    moments = moments.holding(np.unique(moments.read()))._replace(zone=seen_times.zone)
    of_dates = moments.kind == "datetime"
    warn_of_calendar_codes(Times(seen_times, seen.where))
    length = read_length(horizon, "horizon", of_dates)
    stops = moved(moments.read(), length, moments.zone)
    since = None
    if seen_within is not None:
        recently = read_length(seen_within, "seen_within", of_dates)
        since = moved(moments.read(), recently, moments.zone, back=True)
    covering = event_times if len(event_times.matrix) else seen_times
    end = end_of_data(covering, until, moments)
    check_horizon(moments, length, covering, end)

    keys = seen.read_keys()
    warn_of_similar_keys(keys.ids)
    ascending = keys.ids.argsort()
    keys = Keys(keys.ids[ascending], ascending.argsort()[keys.codes], keys.runs)
    past = future = _Timeline.build(keys, seen_times)
    if among is not None:
        matched = match_keys(events.read_keys(), events.where, keys.ids, seen.where, strict=False)
        if len(matched.codes) and (matched.codes < 0).all():
            warn_of_data(
                f"No key in {labels} of `elements` is in `among`, so no row counts towards any "
                "target. Spell the keys alike in both."
            )
        future = _Timeline.build(matched, event_times)
    codes, positions = past.seen(moments.read(), since)
    used = np.flatnonzero(np.bincount(positions))
    warn_of_holes(
        moments.holding(moments.read(used)), stops[used], event_times, vouched=until is not None
    )

    first_rows = future.first_from(codes, moments.read()[positions])
    last_rows = future.first_from(codes, stops[positions])
    targets = _aggregate(values[future.order], first_rows, last_rows, agg)
    # Small integers are sorted by counting, in linear time.
    order = positions.astype(np.min_scalar_type(len(stops))).argsort(kind="stable")
    order = order[~np.isnan(targets[order])]
    rows = past.order[past.offsets[codes[order]]]
    return _as_table(seen, rows, moments.holding(moments.read(positions[order])), targets[order])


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
        if field.kind == "category":
            _warn_of_text(field, source.where)
        return np.where(field.is_missing(), np.nan, 1.0)
    raise ValueError(
        f"Column {column!r} of {source.where} holds {field.describe()}, but agg={agg!r} needs "
        "numbers. Convert it, for example with pandas.to_numeric."
    )


def _warn_of_text(field: Field, where: str) -> None:
    """Only one word beside gaps plainly marks the events."""
    codes = np.unique(field.read())
    levels = field.levels[codes[codes >= 0]].tolist()
    if len(levels) > 1 or len(levels) == len(codes) > 0:
        warn_of_data(
            f"Column {field.name!r} of {where} holds text, such as {levels[:3]}, and every row "
            "that has any counts as an event, even 'no'. Make it a boolean, for example with "
            f".eq({levels[-1]!r}) or .notna()."
        )


def _aggregate(values: np.ndarray, starts: np.ndarray, stops: np.ndarray, agg: str) -> np.ndarray:
    """One target for each run of values, or NaN. It is quick if the runs ascend."""

    def reduce(function: np.ufunc, values: np.ndarray, if_empty: float) -> np.ndarray:
        edges = np.column_stack([starts, stops]).ravel()
        found = function.reduceat(np.append(values, if_empty), edges)[::2]
        return np.where(stops > starts, found, if_empty)

    is_present = ~np.isnan(values)
    if agg in ("any", "count"):
        so_far = offsets_of(is_present & (values != 0) if agg == "any" else is_present)
        counts = so_far[stops] - so_far[starts]
        return np.minimum(counts, 1) if agg == "any" else counts
    if agg == "max":
        return reduce(np.fmax, values, np.nan)
    sums = reduce(np.add, np.where(is_present, values, 0), 0)
    with np.errstate(invalid="ignore"):
        return sums if agg == "sum" else sums / _aggregate(values, starts, stops, "count")


def _as_table(source: Source, rows: np.ndarray, cutoffs: Field, targets: np.ndarray) -> Any:
    """The keys are taken from the user's own table, so that they keep their types for a join."""
    if isinstance(source.native, pd.DataFrame):
        columns = {label: column.iloc[rows].array for label, column in source.keys.items()}
        return pd.DataFrame(columns | {"cutoff": as_index(cutoffs), "target": targets}, copy=False)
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
