"""Deciding which sets there are, and which rows of each table they hold.

Only keys and times are read here. A table's rows are put in order of key and time, so that each key
has one run of them. A set starts as its key's run: a cutoff then only moves its stop, and a window
its start. Tables may have different keys, since each has its own starts and stops. Sets with one
key point at the same run, so no row is ever copied for a set.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.clocks import check_clocks, check_lost_nanoseconds
from sksets._data.readers.keys import (
    Keys,
    arrange,
    check_same_types,
    key_hashes,
    key_names,
    match_linked,
    match_tables,
    merge_spellings,
    show_keys,
    stack_ids,
)
from sksets._data.readers.lengths import moved, nominal, read_length
from sksets._data.readers.sources import Source, element_keys
from sksets._data.readers.steps import first_hidden, step_starts
from sksets._data.readers.times import (
    as_compared,
    as_index,
    first_from,
    on_one_clock,
    read_moments,
    read_times,
    sample_times,
)
from sksets._data.store.field import Field, pack
from sksets._data.store.store import Store, feature_table
from sksets._data.store.table import Table


class Joined(NamedTuple):
    """One of the user's tables. An order gives that table's rows, or is None if they are in it."""

    source: Source
    table: Table  # the rows that the sets hold, still without columns
    order: np.ndarray | None
    time: Field | None  # of the user's rows
    by_key: Table  # all the rows of each set's key, whatever its cutoff
    key_order: np.ndarray | None
    set_codes: np.ndarray = np.empty(0, int)  # of each set's key, where sets can share rows


def join_tables(
    sources: list[Source],
    sets: Source | None = None,
    set_keys: Keys | None = None,
    cutoff: Any = None,
    linked: tuple[str, ...] | None = None,
) -> tuple[Store, list[Joined]]:
    """The sets, still without columns: one for each key, or for each row of `sets`.

    `set_keys` are the sets' own keys. The `linked` tables have others, as in `Store.linked`.
    """
    # Such sets choose their rows from the tables, so a key may have many sets, or none.
    shares_rows = cutoff is not None or linked is not None
    found = [element_keys(source, shares_rows) for source in sources]
    set_keys = merge_spellings(set_keys or _all_keys(sources, found, cutoff))
    if sets is None:
        set_keys = Keys(set_keys.ids, np.arange(len(set_keys.ids)))
    elif not shares_rows:
        _check_unique(set_keys)
    other_keys = {
        source.name: merge_spellings(sets.under_key(source).read_keys())
        for source in sources
        if sets and source.name in (linked or ())
    }
    found = _matched(sources, found, sets, set_keys, other_keys, strict=not shares_rows)
    times, cutoffs = _read_times(sources, found, sets, cutoff)
    if cutoffs and sets is None:
        set_keys, found = _seen_before(cutoffs, found, times)
    wider = tuple(
        source.name
        for source, own in zip(sources, found, strict=True)
        if source.name in other_keys and (own.codes < 0).any()
    )
    joined = [_arranged(source, found.pop(0), t) for source, t in zip(sources, times, strict=True)]

    ids, keys = set_keys.ids, set_keys.per_row()
    if shares_rows:
        cutoffs = cutoffs and cutoffs.holding(np.broadcast_to(cutoffs.read(), len(keys)))
        windows = {
            source.name: read_length(source.window, "window", cutoffs.kind == "datetime")
            for source in sources
            if cutoffs and source.time is not None and source.window is not None
        }
        codes = {name: own.per_row() for name, own in other_keys.items()}
        joined = [
            _cut(own, codes.get(own.table.name, keys), cutoffs, windows.get(own.table.name))
            for own in joined
        ]
        lengths = {name: nominal(window) for name, window in windows.items()}
        hashes = None if linked is None else {name: key_hashes(other_keys[name]) for name in linked}
        store = replace(_sets_in_groups(ids, keys, cutoffs), window=lengths or None, linked=hashes)
    else:
        store = Store((), feature_table((), len(ids), ids), ())
    tables = (replace(j.table, time=j.time and pack([j.time], j.order)[0]) for j in joined)
    given = {s.name: sample_times(time) for s, time in zip(sources, times, strict=True) if time}
    check_clocks(given, cutoffs)
    return replace(store, tables=tuple(tables), given_times=given, given_wider=wider), joined


def _all_keys(sources: list[Source], found: list[Keys], cutoff: Any) -> Keys:
    """Once each and in order of first appearance. Under a cutoff, only tables with a time count."""
    filled = [
        (keys.ids, source.where)
        for keys, source in zip(found, sources, strict=True)
        if len(keys.ids) and (cutoff is None or source.time is not None)
    ]
    for ids, where in filled[1:]:
        check_same_types(ids, where, *filled[0], may_spell=True)
    parts = [ids for ids, _ in filled] or [found[0].ids]
    ids = stack_ids(parts).unique() if parts[1:] else parts[0]
    return Keys(ids, np.arange(len(ids)))


def _check_unique(sets: Keys) -> None:
    counts = np.bincount(sets.per_row())
    if (counts > 1).any():
        raise ValueError(
            f"`sets` has duplicate keys in {key_names(sets.ids)}, such as "
            f"{show_keys(sets.ids[counts > 1])}. Give it one row for each set. For a set per key "
            "and date, pass the date column as `cutoff`."
        )


def _matched(
    sources: list[Source],
    found: list[Keys],
    sets: Source | None,
    set_keys: Keys,
    other_keys: dict[str, Keys],
    *,
    strict: bool,
) -> list[Keys]:
    """Each table's rows, coded as the sets are by that table's key."""
    tables = list(zip(sources, found, strict=True))
    own = {source.where: keys for source, keys in tables if source.name not in other_keys}
    matched = match_tables(own, set_keys.ids, "`sets`" if sets else "another table", strict=strict)
    return [
        match_linked(keys, source.where, other_keys[source.name].ids)
        if source.name in other_keys
        else matched.pop(0)
        for source, keys in tables
    ]


def _read_times(
    sources: list[Source], found: list[Keys], sets: Source | None, cutoff: Any
) -> tuple[list[Field | None], Field | None]:
    """Each table's time, if it has one, and any cutoffs. They are all on one clock."""
    timed = [(s, keys) for s, keys in zip(sources, found, strict=True) if s.time is not None]
    given = [
        (read_times(s.columns[s.time], str(s.time), s.where, keys.per_row() >= 0), s.where)
        for s, keys in timed
    ]
    cutoffs = None
    if cutoff is None:
        times = on_one_clock(given) if given else []
    else:
        column, read = _read_cutoffs(cutoff, sets, [time for time, _ in given])
        *times, cutoffs = on_one_clock([*given, read])
        for (source, _), time in zip(timed, times, strict=True):
            check_lost_nanoseconds(time, source.columns[source.time], cutoffs, column)
    return [None if source.time is None else times.pop(0) for source in sources], cutoffs


def _read_cutoffs(
    cutoff: Any, sets: Source | None, times: list[Field]
) -> tuple[Any, tuple[Field, str]]:
    """As given, and as read with their place: one for each row of `sets`, or one for all."""
    if sets is not None and cutoff in sets.columns:
        column = sets.columns[cutoff]
        return column, (read_times(column, str(cutoff), sets.where), sets.where)
    like = next((time for time in times if len(time.matrix)), times[0]._replace(kind="datetime"))
    try:
        return pd.Series([cutoff]), (read_moments(cutoff, "cutoff", like), "the call")
    except ValueError as error:
        columns = "there is no `sets`" if sets is None else f"it has {list(sets.columns)[:20]}"
        raise ValueError(
            f"`cutoff` is {cutoff!r}, which is no column of `sets` ({columns}), and no moment to "
            f"go with the {like.describe()} in {like.name!r}. Pass a column's name, a number, or "
            "a date such as '2024-12-31'."
        ) from error


def _seen_before(
    cutoff: Field, found: list[Keys], times: list[Field | None]
) -> tuple[Keys, list[Keys]]:
    """The keys that have a row before one cutoff, and each table's rows coded by just those."""
    before = [np.empty(0, int)]
    for keys, time in zip(found, times, strict=True):
        if time is not None and len(time.matrix):
            is_seen = np.less(*as_compared(time.read(), cutoff.read()))
            if (floor := step_starts(time, cutoff)) != cutoff.read():
                is_seen &= np.not_equal(*as_compared(time.read(), floor))
            before.append(keys.per_row()[is_seen])
    seen = pd.unique(np.concatenate(before))
    seen = seen[seen >= 0]
    ids, places = found[0].ids[seen], np.full(len(found[0].ids), -1)
    places[seen] = np.arange(len(seen))
    return Keys(ids, places[seen]), [keys.recoded(ids, places) for keys in found]


def _sets_in_groups(ids: pd.Index, keys: np.ndarray, given: Field | None) -> Store:
    """`keys` are each set's position in `ids`. Its group is its key, and its id adds any cutoff."""
    groups = ids[keys]
    if given is None:
        return Store((), feature_table((), len(keys), groups), (), groups=groups)
    cutoffs = as_index(given)
    codes, moments = pd.factorize(cutoffs)
    parts = ids if ids.nlevels > 1 else pd.MultiIndex.from_arrays([ids])
    pairs = pd.MultiIndex(
        [*parts.levels, moments],
        [*(part[keys] for part in parts.codes), codes],
        names=[*parts.names, cutoffs.name],
    )
    return Store((), feature_table((), len(pairs), pairs), (), cutoffs=cutoffs, groups=groups)


def _arranged(source: Source, found: Keys, time: Field | None) -> Joined:
    """A set for each key, with all its rows."""
    sizes, order = arrange(found, time and time.read())
    table = Table.from_sizes(source.name, (), sizes)
    return Joined(source, table, order, time, table, order)


def _cut(whole: Joined, keys: np.ndarray, cutoffs: Field | None, window: Any) -> Joined:
    """A set for each of the `keys`, with the rows that it can see. No others are ever stored."""
    order = np.arange(whole.table.n_rows) if whole.order is None else whole.order
    # The key -1, which is a missing one, gets an empty run.
    starts, stops = np.append(whole.table.starts, 0)[keys], np.append(whole.table.stops, 0)[keys]
    by_key = replace(whole.table, starts=starts, stops=stops)
    if whole.time is not None and cutoffs is not None:
        times = whole.time.read(order)
        stops = first_hidden(times, starts, stops, cutoffs.read(), step_starts(whole.time, cutoffs))
        if window is not None:
            earliest = moved(cutoffs.read(), window, cutoffs.zone, back=True)
            starts = first_from(times, starts, stops, earliest)
    union = replace(whole.table, starts=starts, stops=stops).union()
    order = order[union.rows.positions()]
    table = Table(whole.table.name, (), len(order), union.starts, union.starts + stops - starts)
    return whole._replace(table=table, order=order, by_key=by_key, set_codes=keys)
