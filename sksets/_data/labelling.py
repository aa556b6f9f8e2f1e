"""Labels from what happened after each cutoff."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.clocks import check_calendar_codes
from sksets._data.checks.coverage import (
    check_blanks,
    check_first_event,
    check_holes,
    check_horizon,
    check_last_day,
    end_of_data,
    warn_of_no_keys,
)
from sksets._data.checks.refusals import Allow, allowing, is_allowed, refuse
from sksets._data.parsing.texts import Texts, parse_exactly
from sksets._data.periods import KeyTimes, aggregate, first_events
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import to_series
from sksets._data.readers.keys import Keys, match_tables, merge_spellings
from sksets._data.readers.lengths import moved, read_length
from sksets._data.readers.sources import (
    Source,
    element_keys,
    find_column,
    listed_labels,
    one_label,
    open_source,
)
from sksets._data.readers.steps import step_starts
from sksets._data.readers.times import (
    as_index,
    on_one_clock,
    read_moments,
    read_times,
)
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS
from sksets._data.store.times import DAY, wall_clock

_AGGREGATES = ("any", "count", "sum", "mean", "max", "time_to_event")
_OF_ROWS = ("any", "count", "time_to_event")  # these need no numbers


class _Rows(NamedTuple):
    """The rows of a table that have a key."""

    source: Source
    keys: Keys
    time: Field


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
    allow: Allow = (),
) -> Any:
    """Label each key at each cutoff by its rows in the time that follows.

    Parameters
    ----------
    elements : table
        The events that make the target, one per row, in any table that :func:`group_sets` takes.
    by : str or list of str
        The key columns.
    time : str
        The column that dates each row, read as by :func:`group_sets`. A row that has only a date
        counts when its day ends.
    cutoffs : list of timestamps or numbers, or one of them
        The moments to predict from.
    horizon : str, timedelta, pandas.DateOffset or number
        The target covers the rows from the cutoff up to, but not at, cutoff plus horizon. Only
        "time_to_event" may go without one.
    column : str, default=None
        The numbers to aggregate, which "sum", "mean" and "max" need. Missing ones are skipped.
        Text may hold numbers, or yes and no. Durations count in days.
    agg : {"any", "count", "sum", "mean", "max", "time_to_event"}, default="any"
        "any" is 1 if there is a row, or with `column` a value other than zero, and else 0. Where a
        mean or a maximum has no values, the result has no row. "time_to_event" is the time to the
        first row that "any" would count, in days for timestamps. With none within the horizon, or
        before the data ends, the key is censored there.
    among : table, default=None
        The table, with the key and `time`, in which a key must have been seen before a cutoff to
        get a row there. By default, `elements`. Where this table goes on, a pause in `elements` is
        taken for real, and not for a hole in the data.
    seen_within : str, timedelta, pandas.DateOffset or number, default=None
        Count a key as seen only if it has a row this recently before the cutoff.
    until : timestamp or number, default=None
        When the data ends. No horizon may pass it, except for "time_to_event". By default, the
        end of the day of the last row in `elements`, or the last number plus one.
    allow : str or list of str, default=()
        The checks whose :class:`DataError` is not raised.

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
    with allowing(allow):
        events = _open(elements, "`elements`", labels, time, column)
        seen = events if among is None else _open(among, "`among`", labels, time, None)
        if not len(seen.time.matrix):
            raise ValueError(f"{seen.source.where} has no rows, so there is no key to label.")
        values = _read_values(events.source, column, agg)
        events, seen, moments, end = _on_one_clock(events, seen, cutoffs, until)
        stops = _stops(moments, horizon, events.time, end, may_censor=is_survival)
        since = None
        if seen_within is not None:
            recently = read_length(seen_within, "seen_within", moments.kind == "datetime")
            since = moved(moments.read(), recently, moments.zone, back=True)

        # There is a label for each pair of a key's code and a cutoff's position.
        past, future, rows = _timelines(seen, events)
        codes, positions = past.seen(moments.read(), step_starts(seen.time, moments), since)
        used = np.flatnonzero(np.bincount(positions))
        warn_of_no_keys(moments, used, seen.time, seen.source.where)
        if not is_allowed("holes"):
            covered = moments.holding(moments.read(used)), stops[used], events.time
            _check_coverage(covered, None if among is None else seen.time, values, agg, until)
        floors, last_floors = _floors(events.time, moments, stops, is_survival)

    # Each label covers one run of its key's rows, from its cutoff to the end of its period.
    starts, ends = moments.read()[positions], stops[positions]
    runs = (
        future.first_hidden(codes, starts, floors[positions]),
        future.first_hidden(codes, ends, last_floors[positions]),
    )
    if is_survival:
        found = first_events(values.read(future.order), future.times, *runs, starts, ends)
    else:
        found = {"target": aggregate(values.read(future.order), *runs, agg)}
    # Small integers are sorted by counting, in linear time.
    order = positions.astype(np.min_scalar_type(len(stops))).argsort(kind="stable")
    order = order[~np.isnan(found[results[-1]][order])]
    found = {name: column[order] for name, column in found.items()}
    return _as_table(seen.source, rows[codes[order]], moments.holding(starts[order]), found)


def _open(table: Any, where: str, labels: list[Hashable], time: Any, column: Any) -> _Rows:
    source = open_source(table, ELEMENTS, where, labels, lambda name: name in (time, column))
    find_column(source, time, "The time")
    keys = element_keys(source, has_cutoff=True)
    if keys.codes.min(initial=0) < 0:
        codes = keys.per_row()
        source, keys = source.take(np.flatnonzero(codes >= 0)), Keys(keys.ids, codes[codes >= 0])
    return _Rows(source, keys, read_times(source.columns[time], str(time), where))


def _on_one_clock(
    events: _Rows, seen: _Rows, cutoffs: Any, until: Any
) -> tuple[_Rows, _Rows, Field, Field]:
    """Both tables, the cutoffs in ascending order and each once, and the end of the data."""
    given = [(rows.time, rows.source.where) for rows in (events, seen)]
    given.append((read_moments(cutoffs, "cutoffs", seen.time), "the call"))
    if until is not None:
        given.append((read_moments(until, "until", seen.time), "the call"))
    event_times, seen_times, moments, *ends = on_one_clock(given)
    if not len(moments.matrix):
        raise ValueError("`cutoffs` is empty. Pass at least one moment.")
    moments = moments.holding(np.unique(moments.read()))
    # A cutoff's zone decides what a day is. If it may be only an offset, the table's says more.
    ours, theirs = (wall_clock(moments.read(), own.zone) for own in (seen_times, moments))
    moments = moments._replace(zone=seen_times.zone) if (ours == theirs).all() else moments

    check_calendar_codes(seen_times, seen.source.where)
    end = ends[0] if ends else end_of_data(event_times if len(event_times.matrix) else seen_times)
    return events._replace(time=event_times), seen._replace(time=seen_times), moments, end


def _stops(cutoffs: Field, horizon: Any, time: Field, end: Field, may_censor: bool) -> np.ndarray:
    """Where the period after each cutoff ends. If it may be censored, only its start needs data."""
    if horizon is None and not may_censor:
        raise ValueError("`horizon` is missing. Say how long after a cutoff the target covers.")
    stops = end.read().repeat(len(cutoffs.matrix))
    if horizon is not None:
        length = read_length(horizon, "horizon", cutoffs.kind == "datetime")
        stops = moved(cutoffs.read(), length, cutoffs.zone)
    no_time = np.timedelta64(0, "us") if cutoffs.kind == "datetime" else 0
    check_horizon(cutoffs, no_time if may_censor else length, time, end)
    return np.minimum(stops, end.read()) if may_censor else stops


def _floors(
    time: Field, cutoffs: Field, stops: np.ndarray, may_censor: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The `step_starts` of each period's two ends.

    A period that starts inside a day takes the rows with only that date, and so leaves those with
    the date of its end to the next. Seven days are then seven dates.
    """
    floors = step_starts(time, cutoffs)
    is_inside = floors != cutoffs.read()
    last_floors = np.where(is_inside, step_starts(time, cutoffs.holding(stops)), stops)
    is_empty = is_inside & (last_floors <= floors)
    if is_empty.any() and not may_censor:
        refuse(
            "coarse_times",
            f"The time {time.name!r} of `elements` has only a date, a month or a whole number, "
            f"and the horizon after the cutoff {as_index(cutoffs)[is_empty][0]} lies inside one, "
            "so no row is known to fall in it. Use a longer horizon, or exact times.",
        )
    return floors, last_floors


def _check_coverage(
    covered: tuple[Field, np.ndarray, Field],
    among: Field | None,
    values: Field,
    agg: str,
    until: Any,
) -> None:
    """`covered` has the cutoffs, the ends of their periods, and the times of the events."""
    if among is not None:
        check_first_event(*covered)
    if until is None and agg != "time_to_event":  # whose last day only moves the censoring by hours
        check_last_day(*covered)
    check_holes(*covered, among, vouched=until is not None)
    # A column that is mostly blank marks rare events, and then a gap says that none happened.
    if agg not in _OF_ROWS or 2 * values.is_missing().sum() < len(values.matrix):
        check_blanks(*covered, values)


def _timelines(seen: _Rows, events: _Rows) -> tuple[KeyTimes, KeyTimes, np.ndarray]:
    """Of the table that the keys come from, and of the events. Both have the keys in order.

    Also a row of the first for each key, which has the key in its tidy form if any row does.
    """
    merged = merge_spellings(seen.keys)
    ascending = merged.ids.argsort()
    keys = merged.recoded(merged.ids[ascending], ascending.argsort())
    past = KeyTimes.build(keys, seen.time)
    rows = past.order[past.offsets[:-1]]
    if merged is not seen.keys:
        tidy = np.flatnonzero(seen.keys.ids.isin(keys.ids)[seen.keys.per_row()])
        rows[keys.per_row()[tidy]] = tidy
    if events.source is seen.source:
        return past, past, rows
    found = {events.source.where: events.keys}
    (matched,) = match_tables(found, keys.ids, seen.source.where, strict=False)
    return past, KeyTimes.build(matched, events.time), rows


def _read_values(source: Source, column: Hashable | None, agg: str) -> Field:
    """A float for each row, which is NaN where the row does not count."""
    if agg not in _AGGREGATES:
        raise ValueError(f"`agg` is {agg!r}. Choose one of {list(_AGGREGATES)}.")
    if column is None:
        if agg not in _OF_ROWS:
            raise ValueError(f"agg={agg!r} needs `column`. Name the numbers to aggregate.")
        return read_column(np.ones(len(source.native)), "")
    series = to_series(find_column(source, column, "`column`"))
    series = series.astype(object) if series.dtype == "category" else series
    field = parse_exactly(read_column(series, str(column)), source.where)
    if field.kind in ("number", "duration"):
        unit = DAY if field.kind == "duration" else 1
        return read_column(field.read().astype(np.float64) / unit, field.name)
    if agg not in _OF_ROWS:
        raise ValueError(
            f"Column {column!r} of {source.where} holds {field.describe()}, but agg={agg!r} needs "
            "numbers. Convert it, for example with pandas.to_numeric."
        )
    is_marked = _marked(field, source.where) if field.kind == "category" else ~field.is_missing()
    return read_column(np.where(is_marked, 1.0, np.nan), field.name)


def _marked(field: Field, where: str) -> np.ndarray:
    """The rows that have a word. Only one word beside gaps plainly marks the events."""
    words = Texts.of(field, np.ones(len(field.levels), int))
    is_marked = np.isin(field.read(), words.codes)
    if len(set(words.texts)) > 1 or is_marked.all():
        refuse(
            "text_events",
            f"Column {field.name!r} of {where} holds text, such as {words.texts[:3]}, and every "
            "row that has any would count as an event. Make it a boolean, for example with "
            f".eq({words.texts[-1]!r}) or .notna().",
        )
    return is_marked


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
