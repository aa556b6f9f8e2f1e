"""Labels from what happened after each cutoff."""

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.clocks import warn_of_calendar_codes
from sksets._data.checks.coverage import (
    check_coverage,
    check_horizon,
    end_of_data,
    warn_of_no_keys,
)
from sksets._data.checks.spellings import warn_of_similar_keys
from sksets._data.checks.warning import warn_of_data
from sksets._data.periods import KeyTimes, aggregate, first_events
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import to_series
from sksets._data.readers.keys import Keys, match_keys
from sksets._data.readers.lengths import moved, read_length
from sksets._data.readers.sources import Source, find_column, listed_labels, one_label, open_source
from sksets._data.readers.times import (
    as_index,
    check_comparable,
    check_same_zone,
    read_moments,
    read_times,
)
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS

_AGGREGATES = ("any", "count", "sum", "mean", "max", "time_to_event")
_OF_ROWS = ("any", "count", "time_to_event")  # these need no numbers
_DENIALS = ("no", "n", "false", "0")


def future_targets(
    elements: Any,
    by: Any,
    *,
    time: Any,
    cutoffs: Any,
    horizon: Any = None,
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
        The target covers the rows from the cutoff up to, but not at, cutoff plus horizon. Only
        "time_to_event" may go without one.
    column : str, default=None
        The numbers to aggregate, which "sum", "mean" and "max" need. Missing ones are skipped.
    agg : {"any", "count", "sum", "mean", "max", "time_to_event"}, default="any"
        "any" is 1 if there is a row, or with `column` a value other than zero, and else 0. Where a
        mean or a maximum has no values, the result has no row. "time_to_event" is the time to the
        first row that "any" would count, in days for timestamps. With none within the horizon, or
        before the data ends, the key is censored there.
    among : table, default=None
        The table, with the key and `time`, in which a key must have been seen before a cutoff to
        get a row there. By default, `elements`.
    seen_within : str, timedelta, pandas.DateOffset or number, default=None
        Count a key as seen only if it has a row this recently before the cutoff.
    until : timestamp or number, default=None
        When the data ends. No horizon may pass it, except for "time_to_event". By default, the
        end of the day of the last row in `elements`, or the last number plus one.

    Returns
    -------
    table
        The key, ``cutoff`` and ``target``, sorted by cutoff and key, in the library of the table
        that the keys come from. "time_to_event" gives ``event`` and ``duration`` in place of
        ``target``. Pass it to :func:`group_sets` as `sets`.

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
    is_survival = agg == "time_to_event"
    results = ["cutoff", "event", "duration"] if is_survival else ["cutoff", "target"]
    if set(results) & set(labels):
        raise ValueError(
            f"`by` is {by!r}, but the result has the columns {results}. Rename the key."
        )
    column = one_label(column, "column")
    events = open_source(elements, ELEMENTS, "`elements`", labels, lambda n: n in (time, column))
    seen = events
    if among is not None:
        seen = open_source(among, ELEMENTS, "`among`", labels, lambda name: name == time)
    event_times, seen_times = (
        read_times(find_column(s, time, "The time"), str(time), s.where) for s in (events, seen)
    )
    if not len(seen_times.matrix):
        raise ValueError(f"{seen.where} has no rows, so there is no key to label.")
    if len(event_times.matrix):
        check_comparable(event_times, events.where, seen_times, seen.where)
    values = _read_values(events, column, agg)
    warn_of_calendar_codes(seen_times, seen.where)

    moments = _read_cutoffs(cutoffs, seen_times, seen.where)
    covering = event_times if len(event_times.matrix) else seen_times
    stops = _stops(moments, horizon, covering, until, may_censor=is_survival)
    since = None
    if seen_within is not None:
        recently = read_length(seen_within, "seen_within", moments.kind == "datetime")
        since = moved(moments.read(), recently, moments.zone, back=True)

    # There is a label for each pair of a key's code and a cutoff's position.
    past, future = _timelines(seen, seen_times, events, event_times)
    codes, positions = past.seen(moments.read(), since)
    used = np.flatnonzero(np.bincount(positions))
    warn_of_no_keys(moments, used, seen_times, seen.where)
    covered = moments.holding(moments.read(used)), stops[used], event_times
    check_coverage(*covered, until is not None, values, None if agg in _OF_ROWS else column)

    # Each label covers one run of its key's rows, from its cutoff to the end of its period.
    starts, ends = moments.read()[positions], stops[positions]
    runs = future.first_from(codes, starts), future.first_from(codes, ends)
    if is_survival:
        found = first_events(values[future.order], future.times, *runs, starts, ends)
    else:
        found = {"target": aggregate(values[future.order], *runs, agg)}
    # Small integers are sorted by counting, in linear time.
    order = positions.astype(np.min_scalar_type(len(stops))).argsort(kind="stable")
    order = order[~np.isnan(found[results[-1]][order])]
    rows = past.order[past.offsets[codes[order]]]
    found = {name: column[order] for name, column in found.items()}
    return _as_table(seen, rows, moments.holding(starts[order]), found)


def _read_cutoffs(cutoffs: Any, times: Field, where: str) -> Field:
    """Distinct and ascending."""
    moments = read_moments(cutoffs, "cutoffs", times)
    if not len(moments.matrix):
        raise ValueError("`cutoffs` is empty. Pass at least one moment.")
    check_same_zone(times, where, moments, "the call")
    return moments.holding(np.unique(moments.read()))._replace(zone=times.zone)


def _stops(cutoffs: Field, horizon: Any, time: Field, until: Any, may_censor: bool) -> np.ndarray:
    """Where the period after each cutoff ends. If it may be censored, only its start needs data."""
    if horizon is None and not may_censor:
        raise ValueError("`horizon` is missing. Say how long after a cutoff the target covers.")
    end = end_of_data(time, until, cutoffs)
    stops = end.read().repeat(len(cutoffs.matrix))
    if horizon is not None:
        length = read_length(horizon, "horizon", cutoffs.kind == "datetime")
        stops = moved(cutoffs.read(), length, cutoffs.zone)
    no_time = np.timedelta64(0, "us") if cutoffs.kind == "datetime" else 0
    check_horizon(cutoffs, no_time if may_censor else length, time, end)
    return np.minimum(stops, end.read()) if may_censor else stops


def _timelines(
    seen: Source, seen_times: Field, events: Source, event_times: Field
) -> tuple[KeyTimes, KeyTimes]:
    """Of the table that the keys come from, and of the events. Both have the keys in order."""
    keys = seen.read_keys()
    warn_of_similar_keys(keys.ids)
    ascending = keys.ids.argsort()
    keys = Keys(keys.ids[ascending], ascending.argsort()[keys.codes], keys.runs)
    past = KeyTimes.build(keys, seen_times)
    if events is seen:
        return past, past
    matched = match_keys(events.read_keys(), events.where, keys.ids, seen.where, strict=False)
    if len(matched.codes) and (matched.codes < 0).all():
        warn_of_data(
            f"No key in {list(seen.keys)} of `elements` is in `among`, so no row counts towards "
            "any target. Spell the keys alike in both."
        )
    return past, KeyTimes.build(matched, event_times)


def _read_values(source: Source, column: Hashable | None, agg: str) -> np.ndarray:
    if agg not in _AGGREGATES:
        raise ValueError(f"`agg` is {agg!r}. Choose one of {list(_AGGREGATES)}.")
    if column is None:
        if agg not in _OF_ROWS:
            raise ValueError(f"agg={agg!r} needs `column`. Name the numbers to aggregate.")
        return np.ones(len(source.native))
    series = to_series(find_column(source, column, "`column`"))
    field = read_column(
        series.astype(object) if series.dtype == "category" else series, str(column)
    )
    if field.kind == "number":
        return field.read().astype(np.float64)
    if agg not in _OF_ROWS:
        raise ValueError(
            f"Column {column!r} of {source.where} holds {field.describe()}, but agg={agg!r} needs "
            "numbers. Convert it, for example with pandas.to_numeric."
        )
    # Only one word beside gaps plainly marks the events.
    words, is_missing = field.levels.tolist(), field.is_missing()
    if words and (words[1:] or not is_missing.any() or words[0].lower() in _DENIALS):
        warn_of_data(
            f"Column {column!r} of {source.where} holds text, such as {words[:3]}, and every row "
            "that has any counts as an event, even 'no'. Make it a boolean, for example with "
            f".eq({words[-1]!r}) or .notna()."
        )
    return np.where(is_missing, np.nan, 1.0)


def _as_table(
    source: Source, rows: np.ndarray, cutoffs: Field, found: dict[str, np.ndarray]
) -> Any:
    """The keys are taken from the user's own table, so that they keep their types for a join."""
    if isinstance(source.native, pd.DataFrame):
        columns = {label: column.iloc[rows].array for label, column in source.keys.items()}
        return pd.DataFrame(columns | {"cutoff": as_index(cutoffs)} | found, copy=False)
    is_arrow = hasattr(source.native, "column_names")  # narwhals takes none of Arrow's batches
    native = nw.dependencies.get_pyarrow().table(source.native) if is_arrow else source.native
    table = nw.from_native(native, eager_only=True).select(*map(str, source.keys))[rows]
    moments, *labels = (
        nw.new_series(name, values, backend=table.implementation)
        for name, values in ({"cutoff": cutoffs.read()} | found).items()
    )
    if cutoffs.zone:
        zone = cutoffs.zone.removeprefix("UTC") or "UTC"  # Arrow writes a fixed offset as +01:00
        moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return table.with_columns(moments, *labels).to_native()
