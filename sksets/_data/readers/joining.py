"""Deciding which sets there are, and which rows of each table they hold."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.keys import (
    Keys,
    arrange,
    arrange_in_time,
    check_unique,
    join_ids,
    match_keys,
)
from sksets._data.readers.lengths import moved, read_length
from sksets._data.readers.sources import Source
from sksets._data.readers.times import (
    as_index,
    check_comparable,
    check_same_zone,
    first_from,
    precedes,
    read_moments,
    read_times,
)
from sksets._data.store.field import Field
from sksets._data.store.table import Table

# With this many keys on both sides, having none in common is unlikely to be chance.
_KEYS_THAT_SHOULD_MEET = 50


class KeyRows(NamedTuple):
    """A table's rows, key after key."""

    sizes: np.ndarray
    order: np.ndarray | None  # None if the table already is in this order
    time: Field | None  # in the table's own order


@dataclass
class Join:
    keys: pd.Index  # each key once
    rows: list[KeyRows]  # for each table
    # These are given with cutoffs, where several sets can have one key.
    key_of_set: np.ndarray | None = None
    cutoffs: Field | None = None
    window: Any = None

    def ids(self) -> pd.Index:
        if self.cutoffs is None or self.key_of_set is None:
            return self.keys
        codes, moments = pd.factorize(as_index(self.cutoffs))
        keys = self.keys if self.keys.nlevels > 1 else pd.MultiIndex.from_arrays([self.keys])
        return pd.MultiIndex(
            [*keys.levels, moments],
            [*(part[self.key_of_set] for part in keys.codes), codes],
            names=[*keys.names, self.cutoffs.name],
        )

    def table(self, name: str, rows: KeyRows) -> tuple[Table, np.ndarray | None]:
        """A table without columns, and the rows of the user's table that it stores.

        A key's rows ascend in time, so a cutoff is only another stop, and a window another start.
        """
        table = Table.from_sizes(name, (), rows.sizes)
        if self.cutoffs is None or self.key_of_set is None or rows.order is None:
            return table, rows.order
        starts, stops = table.starts[self.key_of_set], table.stops[self.key_of_set]
        if rows.time is not None:
            times, cutoffs = rows.time.read(rows.order), self.cutoffs.read()
            stops = first_from(times, starts, stops, cutoffs)
            if self.window is not None:
                earliest = moved(cutoffs, self.window, self.cutoffs.zone, back=True)
                starts = first_from(times, starts, stops, earliest)
        # Rows that no set can see are never stored.
        union = replace(table, starts=starts, stops=stops).union()
        order = rows.order[union.rows.positions()]
        return Table(name, (), len(order), union.starts, union.starts + stops - starts), order


def join_whole(sources: list[Source], sets: Source | None) -> Join:
    """A set per key, with all its rows."""
    found = [source.read_keys() for source in sources]
    if sets is None:
        ids = join_ids({s.where: keys.ids for s, keys in zip(sources, found, strict=True)})
    else:
        check_unique(set_keys := sets.read_keys())
        ids = set_keys.ids
    rows = []
    for source, time in zip(sources, _read_times(sources), strict=True):
        keys = match_keys(found.pop(0), source.where, ids, "`sets`", strict=True)
        sizes, order = arrange(keys) if time is None else arrange_in_time(keys, time.read())
        rows.append(KeyRows(sizes, order, time))
    return Join(ids, rows)


def join_at_cutoffs(sources: list[Source], sets: Source | None, cutoff: Any, window: Any) -> Join:
    """A set per key and cutoff, with the rows from before it."""
    found = [source.read_keys() for source in sources]
    if sets is None:
        times = _read_times(sources)
    else:
        set_keys = sets.read_keys()
        found = _match_some(sources, found, set_keys.ids)
        times = _read_times(sources, [keys.per_row() >= 0 for keys in found])
    cutoffs, where = _read_cutoffs(cutoff, sets, next(time for time in times if time))
    times = [_with_kind_of(cutoffs, time) for time in times]
    for source, time in zip(sources, times, strict=True):
        if time is not None:
            check_same_zone(time, source.where, cutoffs, where)

    if sets is None:  # the keys that have a row before the cutoff become the sets
        seen = {
            source.where: keys.ids[pd.unique(keys.per_row()[precedes(time.read(), cutoffs.read())])]
            for source, keys, time in zip(sources, found, times, strict=True)
            if time is not None
        }
        ids = join_ids(seen)
        set_keys = Keys(ids, np.arange(len(ids)))
        pairs = zip(sources, found, strict=True)
        found = [match_keys(k, s.where, ids, "the other tables", strict=False) for s, k in pairs]
    key_of_set = set_keys.per_row()
    rows = [
        KeyRows(*arrange_in_time(keys, time and time.read()), time)
        for keys, time in zip(found, times, strict=True)
    ]
    if window is not None:
        window = read_length(window, "window", cutoffs.kind == "datetime")
    cutoffs = cutoffs.holding(np.broadcast_to(cutoffs.read(), len(key_of_set)))
    return Join(set_keys.ids, rows, key_of_set, cutoffs, window)


def _read_times(sources: list[Source], used: list[Any] | None = None) -> list[Field | None]:
    """Each table's time, if it has one. They are all of one kind. Only the `used` rows count."""
    times = [
        None if s.time is None else read_times(s.columns[s.time], str(s.time), s.where, rows)
        for s, rows in zip(sources, used or [None] * len(sources), strict=True)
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


def _read_cutoffs(cutoff: Any, sets: Source | None, time: Field) -> tuple[Field, str]:
    if sets is not None and cutoff in sets.columns:
        return read_times(sets.columns[cutoff], str(cutoff), sets.where), sets.where
    like = time if len(time.matrix) else time._replace(kind="datetime")
    try:
        return read_moments(cutoff, "cutoff", like), "the call"
    except ValueError as error:
        columns = "there is no `sets`" if sets is None else f"it has {list(sets.columns)[:20]}"
        raise ValueError(
            f"`cutoff` is {cutoff!r}, which is no column of `sets` ({columns}), and no moment to "
            f"go with the {time.describe()} in {time.name!r}. Pass a column's name, a "
            "number, or a date such as '2024-12-31'."
        ) from error


def _match_some(sources: list[Source], found: list[Keys], ids: pd.Index) -> list[Keys]:
    """Rows of other keys are ignored, but tables in which none matches are probably mistaken."""
    pairs = list(zip(sources, found, strict=True))
    matched = [match_keys(keys, s.where, ids, "`sets`", strict=False) for s, keys in pairs]
    for (source, keys), own in zip(pairs, matched, strict=True):
        if len(ids) and len(keys.ids) and not (own.codes >= 0).any():
            message = (
                f"No key in {list(ids.names)} of {source.where} is in `sets`: it has "
                f"{keys.ids[:3].tolist()}, and `sets` has {ids[:3].tolist()}. Spell the keys alike "
                "in both. For sets that truly have no rows, pass a table with no rows."
            )
            if not any((other.codes >= 0).any() for other in matched):
                raise ValueError(message)
            if min(len(ids), len(keys.ids)) >= _KEYS_THAT_SHOULD_MEET:
                warn_of_data(message)
    return matched
