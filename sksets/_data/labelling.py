"""Labels from what happened after each cutoff."""

from functools import reduce
from typing import Any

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
from sksets._data.periods import KeyTimes, aggregate, first_events
from sksets._data.readers.events import (
    OF_ROWS,
    Events,
    check_undated,
    open_events,
    read_values,
)
from sksets._data.readers.frames import open_frame
from sksets._data.readers.keys import (
    Keys,
    check_same_types,
    match_tables,
    merge_spellings,
    stack_ids,
)
from sksets._data.readers.lengths import moved, read_length
from sksets._data.readers.sources import Source, listed_labels, one_label
from sksets._data.readers.steps import step_starts
from sksets._data.readers.times import as_index, on_one_clock, read_moments
from sksets._data.store.field import Field
from sksets._data.store.times import wall_clock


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
    elements : table, or dict of tables
        The events that make the target, one per row, in any table that :func:`group_sets` takes.
        The rows of several tables count together, as in "any post or comment". Each needs the key,
        a time and any `column`, and must cover the horizons by itself.
    by : str or list of str
        The key columns.
    time : str or dict
        The column that dates each row, read as by :func:`group_sets`. A dict names it for each
        table. A row that has only a date counts when its day ends.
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
        taken for real, and not for a hole in the data. If `time` is a dict, the first of its
        columns that this table has dates it. If it has no time, each of its keys gets one label at
        every cutoff, whether or not it has events. That labels given candidates.
    seen_within : str, timedelta, pandas.DateOffset or number, default=None
        Count a key as seen only if it has a row this recently before the cutoff. An `among`
        then needs a time.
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

    Label given pairs of a customer and a product, by the rows of two tables:

    >>> web = pd.DataFrame({"customer": ["al", "bo"], "product": ["tea", "tea"], "day": [1, 29]})
    >>> shop = pd.DataFrame({"customer": ["al"], "product": ["jam"], "day": [12]})
    >>> pairs = pd.DataFrame({"customer": ["al", "al", "bo"], "product": ["jam", "tea", "jam"]})
    >>> tables, by = {"web": web, "shop": shop}, ["customer", "product"]
    >>> future_targets(tables, by, time="day", cutoffs=10, horizon=10, among=pairs)
      customer product  cutoff  target
    0       al     jam      10       1
    1       al     tea      10       0
    2       bo     jam      10       0
    """
    labels, column = listed_labels(by), one_label(column, "column")
    is_survival = agg == "time_to_event"
    results = ["cutoff", "event", "duration"] if is_survival else ["cutoff", "target"]
    if set(results) & set(labels):
        raise ValueError(
            f"`by` is {by!r}, but the result has the columns {results}. Rename the key."
        )
    with allowing(allow):
        events, among = open_events(elements, among, labels, time, column)
        ids, key_source, key_rows = _known_keys(among or events)
        values = [read_values(own.source, column, agg) for own in events]
        events, among, moments, end = _on_one_clock(events, among, cutoffs, until)
        stops = _stops(moments, horizon, events[0].time, end, may_censor=is_survival)

        # There is a label for each pair of a key's code and a cutoff's position.
        is_shortlist = any(own.source.time is None for own in among)
        futures = _timelines(events, ids, is_shortlist)
        codes, positions = _pairs(events, futures, among, ids, moments, seen_within)
        used = np.flatnonzero(np.bincount(positions))
        warn_of_no_keys(moments, used, (among or events)[0].time, key_source.where)
        if not is_allowed("holes"):
            periods = moments.holding(moments.read(used)), stops[used]
            _check_coverage(periods, events, values, among, agg, until)
        floors = [_floors(own.time, moments, stops, is_survival) for own in events]

    # In each table, a label covers one run of its key's rows, from its cutoff to its period's end.
    starts, ends = moments.read()[positions], stops[positions]
    runs = [
        (
            own.read(future.order),
            future.times,
            future.first_hidden(codes, starts, first_floors[positions]),
            future.first_hidden(codes, ends, last_floors[positions]),
        )
        for own, future, (first_floors, last_floors) in zip(values, futures, floors, strict=True)
    ]
    found = first_events(runs, starts, ends) if is_survival else {"target": aggregate(runs, agg)}
    # Small integers are sorted by counting, in linear time.
    order = positions.astype(np.min_scalar_type(len(stops))).argsort(kind="stable")
    order = order[~np.isnan(found[results[-1]][order])]
    found = {name: column[order] for name, column in found.items()}
    return _as_table(key_source, key_rows[codes[order]], moments.holding(starts[order]), found)


def _known_keys(tables: list[Events]) -> tuple[pd.Index, Source, np.ndarray]:
    """The keys of these tables in ascending order, a table that has them all, and a row for each.

    That row has the key in its tidy form, if any does.
    """
    filled = [own for own in tables if len(own.keys.ids)]
    if not filled:
        raise ValueError(f"{tables[0].source.where} has no rows, so there is no key to label.")
    source, keys = _stacked_keys(filled) if filled[1:] else (filled[0].source, filled[0].keys)
    merged = merge_spellings(keys)
    is_tidy = pd.Series(keys.ids.isin(merged.ids)[keys.per_row()])
    rows, ascending = is_tidy.groupby(merged.per_row()).idxmax().to_numpy(), merged.ids.argsort()
    return merged.ids[ascending], source, rows[ascending]


def _stacked_keys(tables: list[Events]) -> tuple[Source, Keys]:
    """A new table with each key once, in the library of the first table."""
    (first, first_keys, _), *others = tables
    for source, keys, _ in others:
        check_same_types(keys.ids, source.where, first_keys.ids, first.where, may_spell=True)
    stacked = stack_ids([own.keys.ids for own in tables]).unique()
    ids = merge_spellings(Keys(stacked, np.arange(len(stacked)))).ids
    columns = {name: ids.get_level_values(j).tolist() for j, name in enumerate(ids.names)}
    table = nw.from_dict(columns, backend=nw.get_native_namespace(first.native)).to_native()
    return first._replace(native=table, keys=open_frame(table)), Keys(ids, np.arange(len(ids)))


def _on_one_clock(
    events: list[Events], among: list[Events], cutoffs: Any, until: Any
) -> tuple[list[Events], list[Events], Field, Field]:
    """The tables, the cutoffs in ascending order and each once, and the end of the data."""
    tables = [*among, *events]
    first = next((j for j, own in enumerate(tables) if len(own.time.matrix)), None)
    if first is None:
        raise ValueError("`elements` has no rows, so every label would say that nothing happened.")
    *times, moments, end = on_one_clock(
        [
            *((own.time, own.source.where) for own in tables),
            (read_moments(cutoffs, "cutoffs", tables[first].time), "the call"),
            (read_moments([] if until is None else until, "until", tables[first].time), "the call"),
        ]
    )
    if not len(moments.matrix):
        raise ValueError("`cutoffs` is empty. Pass at least one moment.")
    moments = moments.holding(np.unique(moments.read()))
    # A cutoff's zone decides what a day is. If it may be only an offset, the table's says more.
    ours, theirs = (wall_clock(moments.read(), own.zone) for own in (times[first], moments))
    moments = moments._replace(zone=times[first].zone) if (ours == theirs).all() else moments

    check_calendar_codes(times[first], tables[first].source.where)
    filled = [time for time in times[len(among) :] if len(time.matrix)] or [times[first]]
    end = max(map(end_of_data, filled), key=lambda own: own.read()[0]) if until is None else end
    tables = [own._replace(time=time) for own, time in zip(tables, times, strict=True)]
    return tables[len(among) :], tables[: len(among)], moments, end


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


def _timelines(tables: list[Events], ids: pd.Index, is_shortlist: bool = False) -> list[KeyTimes]:
    """Each table's rows in the order of the `ids`. Only `among` can leave a table unmatched."""
    found = {own.source.where: own.keys for own in tables}
    matched = match_tables(found, ids, "`among`", strict=False, by_column=is_shortlist)
    return [KeyTimes.build(keys, own.time) for keys, own in zip(matched, tables, strict=True)]


def _pairs(
    events: list[Events],
    futures: list[KeyTimes],
    among: list[Events],
    ids: pd.Index,
    cutoffs: Field,
    seen_within: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Key after key, each with the positions of the cutoffs at which it gets a label."""
    moments, time, since = cutoffs.read(), events[0].source.time, None
    if among and among[0].source.time is None:
        if seen_within is not None:
            raise ValueError(
                f"`seen_within` needs the time {time!r} in `among`, which has "
                f"{list(among[0].source.columns)[:20]}. Give it that column, or leave "
                "`seen_within` out to label each of its keys at every cutoff."
            )
        check_undated(among[0], time, cutoffs)
        return np.divmod(np.arange(len(ids) * len(moments)), len(moments))
    if seen_within is not None:
        recently = read_length(seen_within, "seen_within", cutoffs.kind == "datetime")
        since = moved(moments, recently, cutoffs.zone, back=True)
    pasts = zip(among or events, _timelines(among, ids) or futures, strict=True)
    found = (past.seen(moments, step_starts(own.time, cutoffs), since) for own, past in pasts)
    # Each pair as one number, so that a pair which several tables give counts once.
    pairs = reduce(np.union1d, (codes * len(moments) + positions for codes, positions in found))
    return np.divmod(pairs, len(moments))


def _check_coverage(
    periods: tuple[Field, np.ndarray],
    events: list[Events],
    values: list[Field],
    among: list[Events],
    agg: str,
    until: Any,
) -> None:
    """`periods` has the cutoffs and the ends of their periods.

    Each table must cover them by itself: while one feed is down, the labels miss its rows however
    busy the others are. Only an `among` with a time can show that a pause is real.
    """
    if among and (times := [own.time for own in events if len(own.time.matrix)]):
        check_first_event(*periods, min(times, key=lambda time: time.read().min()))
    witness = next((own.time for own in among if own.source.time is not None), None)
    for (_, _, time), own in zip(events, values, strict=True):
        if until is None and agg != "time_to_event":  # whose last day moves the censoring by hours
            check_last_day(*periods, time)
        check_holes(*periods, time, witness, vouched=until is not None)
        # A column that is mostly blank marks rare events, and then a gap says that none happened.
        if agg not in OF_ROWS or 2 * own.is_missing().sum() < len(own.matrix):
            check_blanks(*periods, time, own)


def _as_table(
    source: Source, rows: np.ndarray, cutoffs: Field, found: dict[str, np.ndarray]
) -> Any:
    """The keys are taken from the user's own table, so that they keep their types for a join."""
    if isinstance(source.native, pd.DataFrame):
        columns = {label: column.iloc[rows].array for label, column in source.keys.items()}
        return pd.DataFrame(columns | {"cutoff": as_index(cutoffs)} | found, copy=False)
    table = nw.from_native(source.native, eager_only=True).select(*map(str, source.keys))[rows]
    moments, *labels = (
        nw.new_series(name, values, backend=table.implementation)
        for name, values in ({"cutoff": cutoffs.read()} | found).items()
    )
    if cutoffs.zone:
        zone = cutoffs.zone.removeprefix("UTC") or "UTC"  # Arrow writes a fixed offset as +01:00
        moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return table.with_columns(moments, *labels).to_native()
