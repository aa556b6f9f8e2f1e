"""Deciding which sets there are, and which rows of each table they hold.

Only keys and times are read here. A table's rows are put in order of key and time, so that each key
has one run of them. A set starts as its key's run: a cutoff then only moves its stop, and a window
its start.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.clocks import check_clocks, warn_of_lost_nanoseconds
from sksets._data.checks.spellings import warn_of_similar_keys
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.keys import (
    Keys,
    arrange,
    check_same_types,
    key_names,
    match_keys,
    show_keys,
    stack_ids,
)
from sksets._data.readers.lengths import moved, nominal, read_length
from sksets._data.readers.sources import Source
from sksets._data.readers.times import (
    as_compared,
    as_index,
    check_comparable,
    check_same_zone,
    first_from,
    read_moments,
    read_times,
)
from sksets._data.store.field import Field, pack
from sksets._data.store.store import Store, feature_table
from sksets._data.store.table import Table

# With this many keys on both sides, having none in common is unlikely to be chance.
_KEYS_THAT_SHOULD_MEET = 50


class Joined(NamedTuple):
    """One of the user's tables. An order gives that table's rows, or is None if they are in it."""

    source: Source
    table: Table  # the rows that the sets hold, still without columns
    order: np.ndarray | None
    time: Field | None  # of the user's rows
    by_key: Table  # all the rows of each set's key, whatever its cutoff
    key_order: np.ndarray | None


def join_tables(
    sources: list[Source], sets: Source | None = None, cutoff: Any = None, window: Any = None
) -> tuple[Store, list[Joined]]:
    """The sets, still without columns: one for each key, or for each key and cutoff."""
    found = [source.read_keys() for source in sources]
    set_keys = _all_keys(sources, found, cutoff) if sets is None else sets.read_keys()
    if sets is not None and cutoff is None:
        _check_unique(set_keys)
    found = _match(
        sources, found, set_keys.ids, "`sets`" if sets else "another table", strict=cutoff is None
    )
    warn_of_similar_keys(set_keys.ids)
    times, cutoffs = _read_times(sources, found), None
    if cutoff is not None:
        cutoffs, times = _read_cutoffs(cutoff, sets, sources, times)
    if cutoffs and sets is None:
        set_keys, found = _seen_before(cutoffs, found, times)
    joined = [_arranged(source, found.pop(0), t) for source, t in zip(sources, times, strict=True)]

    ids, keys = set_keys.ids, set_keys.per_row()
    if cutoffs is None:
        store = Store((), feature_table((), len(ids), ids), ())
    else:
        cutoffs = cutoffs.holding(np.broadcast_to(cutoffs.read(), len(keys)))
        if window is not None:
            window = read_length(window, "window", cutoffs.kind == "datetime")
        joined = [_cut(own, keys, cutoffs, window) for own in joined]
        store = _sets_at_cutoffs(ids, keys, as_index(cutoffs), window)
    tables = (replace(j.table, time=j.time and pack([j.time], j.order)[0]) for j in joined)
    store = replace(store, tables=tuple(tables))
    check_clocks(store, times, cutoffs)
    return store, joined


def _all_keys(sources: list[Source], found: list[Keys], cutoff: Any) -> Keys:
    """Once each and in order of first appearance. Under a cutoff, only tables with a time count."""
    filled = [
        (keys.ids, source.where)
        for keys, source in zip(found, sources, strict=True)
        if len(keys.ids) and (cutoff is None or source.time is not None)
    ]
    for ids, where in filled[1:]:
        check_same_types(ids, where, *filled[0])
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


def _match(
    sources: list[Source], found: list[Keys], ids: pd.Index, other: str, strict: bool
) -> list[Keys]:
    """Even where other keys are ignored, a table in which none matches is probably a mistake."""
    pairs = list(zip(sources, found, strict=True))
    matched = [match_keys(keys, s.where, ids, other, strict=strict) for s, keys in pairs]
    for (source, keys), own in zip(pairs, matched, strict=True):
        if not strict and len(ids) and len(keys.ids) and not (own.codes >= 0).any():
            message = (
                f"No key in {list(ids.names)} of {source.where} is in {other}: it has "
                f"{keys.ids[:3].tolist()}, and {other} has {ids[:3].tolist()}. Spell the keys "
                "alike in both. For sets that truly have no rows, pass a table with no rows."
            )
            if not any((each.codes >= 0).any() for each in matched):
                raise ValueError(message)
            if min(len(ids), len(keys.ids)) >= _KEYS_THAT_SHOULD_MEET:
                warn_of_data(message)
    return matched


def _read_times(sources: list[Source], found: list[Keys]) -> list[Field | None]:
    """Each table's time, if it has one. They are all of one kind. Ignored keys' do not count."""
    times = [
        None
        if s.time is None
        else read_times(s.columns[s.time], str(s.time), s.where, k.per_row() >= 0)
        for s, k in zip(sources, found, strict=True)
    ]
    filled = [(t, s.where) for t, s in zip(times, sources, strict=True) if t and len(t.matrix)]
    for time, where in filled[1:]:
        check_comparable(time, where, *filled[0])
    return [_with_kind_of(filled[0][0], time) for time in times] if filled else times


def _with_kind_of(other: Field, time: Field | None) -> Field | None:
    """The kind of a time with no rows was only a guess, so it takes that of another."""
    if time is None or len(time.matrix):
        return time
    return other.holding(other.read(slice(0)))._replace(name=time.name)


def _read_cutoffs(
    cutoff: Any, sets: Source | None, sources: list[Source], times: list[Field | None]
) -> tuple[Field, list[Field | None]]:
    """One for each row of `sets`, or one for all. Also the times, on the cutoffs' clock."""
    time = next(time for time in times if time)
    if sets is not None and cutoff in sets.columns:
        given, where = sets.columns[cutoff], sets.where
        cutoffs = read_times(given, str(cutoff), where)
    else:
        given, where = pd.Series([cutoff]), "the call"
        like = time if len(time.matrix) else time._replace(kind="datetime")
        try:
            cutoffs = read_moments(cutoff, "cutoff", like)
        except ValueError as error:
            columns = "there is no `sets`" if sets is None else f"it has {list(sets.columns)[:20]}"
            raise ValueError(
                f"`cutoff` is {cutoff!r}, which is no column of `sets` ({columns}), and no moment "
                f"to go with the {time.describe()} in {time.name!r}. Pass a column's name, a "
                "number, or a date such as '2024-12-31'."
            ) from error
    times = [_with_kind_of(cutoffs, time) for time in times]
    for source, own in zip(sources, times, strict=True):
        if own is not None:
            check_same_zone(own, source.where, cutoffs, where)
            warn_of_lost_nanoseconds(own, source.columns[source.time], cutoffs, given)
    return cutoffs, times


def _seen_before(
    cutoff: Field, found: list[Keys], times: list[Field | None]
) -> tuple[Keys, list[Keys]]:
    """The keys that have a row before one cutoff, and each table's rows coded by just those."""
    before = [
        keys.per_row()[np.less(*as_compared(time.read(), cutoff.read()))]
        for keys, time in zip(found, times, strict=True)
        if time is not None
    ]
    seen = pd.unique(np.concatenate(before))
    # The extra place keeps the code -1, of a key that no table with a time has.
    ids, places = found[0].ids[seen], np.full(len(found[0].ids) + 1, -1)
    places[seen] = np.arange(len(seen))
    return Keys(ids, places[seen]), [Keys(ids, places[keys.codes], keys.runs) for keys in found]


def _sets_at_cutoffs(ids: pd.Index, keys: np.ndarray, cutoffs: pd.Index, window: Any) -> Store:
    """`keys` are each set's position in `ids`. Its id is its key and cutoff, its group its key."""
    codes, moments = pd.factorize(cutoffs)
    parts = ids if ids.nlevels > 1 else pd.MultiIndex.from_arrays([ids])
    pairs = pd.MultiIndex(
        [*parts.levels, moments],
        [*(part[keys] for part in parts.codes), codes],
        names=[*parts.names, cutoffs.name],
    )
    features = feature_table((), len(pairs), pairs)
    return Store(
        (), features, (), cutoffs=cutoffs, window=window and nominal(window), groups=ids[keys]
    )


def _arranged(source: Source, found: Keys, time: Field | None) -> Joined:
    """A set for each key, with all its rows."""
    sizes, order = arrange(found, time and time.read())
    table = Table.from_sizes(source.name, (), sizes)
    return Joined(source, table, order, time, table, order)


def _cut(whole: Joined, keys: np.ndarray, cutoffs: Field, window: Any) -> Joined:
    """A set for each of the `keys`, with the rows that it can see. No others are ever stored."""
    order = np.arange(whole.table.n_rows) if whole.order is None else whole.order
    starts, stops = whole.table.starts[keys], whole.table.stops[keys]
    if whole.time is not None:
        times = whole.time.read(order)
        stops = first_from(times, starts, stops, cutoffs.read())
        if window is not None:
            earliest = moved(cutoffs.read(), window, cutoffs.zone, back=True)
            starts = first_from(times, starts, stops, earliest)
    union = replace(whole.table, starts=starts, stops=stops).union()
    order = order[union.rows.positions()]
    table = Table(whole.table.name, (), len(order), union.starts, union.starts + stops - starts)
    return whole._replace(table=table, order=order, by_key=whole.table.take(keys))
