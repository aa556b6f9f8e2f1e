"""The type that holds sets everywhere below the public interface."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data.store.field import Field
from sksets._data.store.table import Table, bare_name

ELEMENTS = "elements"  # the name of the table of elements, where there is only one
FEATURES = ""  # the name of the table with a row per set, which no user's table can have
NO_KEY = np.uint64(0)  # in `Store.linked`, for a set whose key is missing

# Enough for nested splits and shuffles. The first two are always kept: see `Store.lineage`.
_MAX_LINEAGE = 8


class MappedFolder(NamedTuple):
    """The folder whose files a store maps."""

    path: str
    token: str
    matrices: tuple[np.ndarray, ...]


class Origin(NamedTuple):
    """Which container some sets were taken from, and their places in it. It is never stored."""

    token: object
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class Store:
    """Sets, as named tables of elements beside one table with a row per set.

    A store never changes. `take` gives a view of some sets, and `with_columns` one of other
    columns. Models read values through ``table.read()``, a batch of sets at a time::

        for batch in store.batches(100_000):
            cells, sizes = batch.tables[0].read(), batch.tables[0].sizes
    """

    tables: tuple[Table, ...]
    features: Table  # the set-level features. Its labels are the sets' ids
    names: tuple[str, ...]  # of the columns of all tables, in the user's order
    named: bool = False  # False if the names are just x0, x1 and so on
    flat: bool = False  # whether each row of a plain table was read as a set of one element
    folder: MappedFolder | None = None
    # The places that these sets had in the containers they were taken from. A pandas y that
    # was split along with them has one of these as its index.
    lineage: tuple[np.ndarray, ...] = ()
    cutoffs: pd.Index | None = None  # one per set. The sets hold only rows from before them
    # How far back from its cutoff a set goes, in each table that has a limit. Dates count seconds.
    window: dict[str, float] | None = None
    groups: pd.Index | None = None  # one per set. Sets with equal labels are never split up
    origin: Origin | None = None  # of sets with cutoffs, so that a split of them can be judged
    # By table, a sample of the times of all the rows that the user gave, whatever their key. They
    # tell a feed that stopped from keys that lapsed, and are never stored.
    given_times: dict[str, Field] | None = None
    given_wider: tuple[str, ...] = ()  # the linked tables that had rows of no set's key
    # If each table was given its own key, those whose key is not the one in the sets' ids. Each
    # has a hash of every set's key there, which `key_hashes` gives.
    linked: dict[str, np.ndarray] | None = None

    def __post_init__(self) -> None:
        """Sets that were not taken from others are their own origin."""
        is_known = self.origin is not None and len(self.origin.places) == len(self)
        if self.cutoffs is not None and not is_known:
            object.__setattr__(self, "origin", Origin(object(), np.arange(len(self))))

    @classmethod
    def from_elements(
        cls,
        fields: Sequence[Field],
        sizes: Sequence[int] | np.ndarray,
        *,
        features: Sequence[Field] = (),
        named: bool = False,
        flat: bool = False,
        ids: pd.Index | None = None,
        labels: pd.Index | None = None,
    ) -> "Store":
        """Sets that follow each other in one table. `labels` names that table's rows."""
        return cls(
            (Table.from_sizes(ELEMENTS, fields, sizes, labels),),
            feature_table(features, len(sizes), ids),
            tuple(field.name for field in (*fields, *features)),
            named,
            flat,
        )

    def __len__(self) -> int:
        return len(self.features.starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of elements in each set, over all tables."""
        sizes = sum((table.sizes for table in self.tables[1:]), self.tables[0].sizes)
        sizes.flags.writeable = False
        return sizes

    @property
    def sizes_by_table(self) -> np.ndarray:
        """(n_tables, n_sets), without the features."""
        return np.array([table.sizes for table in self.tables])

    @property
    def all_tables(self) -> tuple[Table, ...]:
        return (*self.tables, self.features)

    @cached_property
    def columns(self) -> list[tuple[Table, Field]]:
        """Each column with its table, in the order of `names`."""
        found = {field.name: (table, field) for table in self.all_tables for field in table.columns}
        return [found[name] for name in self.names]

    @property
    def stored_columns(self) -> list[tuple[Table, Field]]:
        """The columns, and then the times that were deselected, which still date their rows."""
        hidden = [(t, t.time) for t in self.tables if t.time and t.time.name not in self.names]
        return self.columns + hidden

    @property
    def columns_and_keys(self) -> list[tuple[Table, Field]]:
        """All that a folder or a pickle holds: the stored columns, and then the matched keys."""
        return self.stored_columns + [(self.features, key) for key in self.features.keys]

    @cached_property
    def width(self) -> int:
        """The number of columns, where a vector counts as its components."""
        return sum(field.width for _, field in self.stored_columns)

    @property
    def float_dtype(self) -> np.dtype | None:
        """The widest type of the float columns, if there are any."""
        fields = [f for _, f in self.columns if f.kind in ("number", "vector") and not f.source]
        return np.result_type(*{field.dtype for field in fields}) if fields else None

    @property
    def table_names(self) -> tuple[str, ...]:
        return tuple(table.name for table in self.tables)

    @property
    def is_history(self) -> bool:
        """Whether any table has times."""
        return any(table.time is not None for table in self.tables)

    @property
    def shares_rows(self) -> bool:
        """Whether sets may hold the same rows, which must then never be copied for each."""
        return self.cutoffs is not None or self.linked is not None

    @property
    def shares_histories(self) -> bool:
        """Whether sets of different keys hold the same dated rows, under another key."""
        return any(table.time and table.name in (self.linked or ()) for table in self.tables)

    @property
    def spans_periods(self) -> bool:
        """Whether the sets have several cutoffs, between which the data may drift."""
        return self.cutoffs is not None and self.cutoffs.nunique() > 1

    @property
    def ids(self) -> pd.Index:
        """The key of each set, or a running number if the input had no keys."""
        return self.features.row_labels()

    @property
    def has_ids(self) -> bool:
        return self.features.labels is not None

    def dtype_at(self, precision: str) -> type:
        """The one in which a CPU predicts these sets, under an estimator's `precision`."""
        is_single = self.float_dtype is not None and self.float_dtype.itemsize <= 4
        return np.float64 if precision == "auto" and not is_single else np.float32

    def each_row_once(self, table: Table) -> Table:
        """One of the tables, where a row that several sets share is left to the earliest."""
        return table.disjoint() if self.shares_rows else table

    def window_of(self, table: Table) -> float | None:
        return (self.window or {}).get(table.name)

    def matched_with(self, key: str) -> list[tuple[Table, Field]]:
        """The tables' columns that have the name of a key, and that can name things."""
        columns = ((t, f) for t in self.tables for f in t.fields_of("category", "number"))
        return [(table, field) for table, field in columns if bare_name(table, field) == key]

    def with_keys(self, keys: Iterable[Field]) -> "Store":
        """The same sets with those of the `keys` that some column is matched with."""
        matched = tuple(key for key in keys if self.matched_with(key.name))
        return replace(self, features=replace(self.features, keys=matched))

    def take(self, sets: np.ndarray | slice) -> "Store":
        """A view of some sets, given by a slice or by non-negative positions."""
        lineage: tuple[np.ndarray, ...] = ()
        if self.features.labels is not None and self.features.labels.dtype.kind in "iuf":
            kept = self.lineage[:2] + self.lineage[2:][-_MAX_LINEAGE:]
            chosen = np.arange(*sets.indices(len(self))) if isinstance(sets, slice) else sets
            lineage = (*(places[sets] for places in kept), chosen)
        return replace(
            self.with_tables(table.take(sets) for table in self.all_tables),
            lineage=lineage,
            cutoffs=None if self.cutoffs is None else self.cutoffs[sets],
            groups=None if self.groups is None else self.groups[sets],
            linked=self.linked and {name: keys[sets] for name, keys in self.linked.items()},
            origin=self.origin and self.origin._replace(places=self.origin.places[sets]),
        )

    def with_tables(self, all_tables: Iterable[Table]) -> "Store":
        """The same columns in other tables, given in the order of `all_tables`."""
        *tables, features = all_tables
        return replace(self, tables=tuple(tables), features=features)

    def with_columns(self, columns: Sequence[tuple[Table, Field]]) -> "Store":
        """The same sets with other columns, each given with the table that it belongs to."""
        tables = []
        for table in self.all_tables:
            own = {field.name: field for owner, field in columns if owner.name == table.name}
            time = table.time and own.pop(table.time.name, table.time)
            tables.append(replace(table, fields=tuple(own.values()), time=time))
        store = replace(self.with_tables(tables), names=tuple(f.name for _, f in columns))
        return store.with_keys(self.features.keys) if self.features.keys else store

    def with_stored_columns(
        self, columns: Sequence[tuple[str, Field]], times: dict[str, str], n_shown: int
    ) -> "Store":
        """The inverse of `columns_and_keys`, for reading a file. Tables are given by name."""
        found = {field.name: field for _, field in columns}
        tables = {
            t.name: replace(t, time=found[times[t.name]]) if t.name in times else t
            for t in self.all_tables
        }
        shown = [(tables[name], field) for name, field in columns[:n_shown]]
        keys = [field for name, field in columns[n_shown:] if name == FEATURES]
        return self.with_tables(tables.values()).with_columns(shown).with_keys(keys)

    def batches(self, max_elements: int) -> Iterator["Store"]:
        """Consecutive views of at most `max_elements` elements, or of one larger set."""
        ends = np.maximum(self.sizes, 1).cumsum()
        start = 0
        while start < len(self):
            before = ends[start - 1] if start else 0
            stop = max(start + 1, int(ends.searchsorted(before + max_elements, "right")))
            yield self if stop - start == len(self) else self.take(slice(start, stop))
            start = stop

    def compact(self) -> "Store":
        """The same sets, in memory, in a store that holds no others."""
        tables = (t.trim() if self.shares_rows else t.compact() for t in self.tables)
        return replace(self, tables=tuple(tables), features=self.features.compact(), folder=None)

    def name_set(self, position: int | np.integer) -> str:
        """Name a set for a message, by id when it has one."""
        return repr(self.ids[[position]].tolist()[0] if self.has_ids else int(position))


def feature_table(fields: Sequence[Field], n_sets: int, ids: pd.Index | None) -> Table:
    return Table.from_sizes(FEATURES, fields, np.ones(n_sets, np.int8), ids)


def describe_table(name: str) -> str:
    """A table as the user knows it, for a message."""
    return {ELEMENTS: "`elements`", FEATURES: "`sets`"}.get(name, f"the table {name!r}")
