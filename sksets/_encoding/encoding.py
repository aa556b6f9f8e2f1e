"""What every encoding gives the networks, and offers the rest of the package."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Store
from sksets._encoding.history.shared_rows import SharedRows
from sksets._encoding.items import ItemColumn, count_items
from sksets._encoding.table import EncodedTable, TableEncoder
from sksets._stored import Stored


class Encoded(NamedTuple):
    tables: list[EncodedTable]  # set after set. A set that is empty in one has a null row there
    features: EncodedTable  # a row per set
    statistics: np.ndarray  # a row per set
    sizes: np.ndarray  # of each set, as the model is to see it
    shared: list[SharedRows] | None = None  # if the tables instead hold each row once

    @classmethod
    def joined(cls, parts: Sequence["Encoded"]) -> "Encoded":
        """Of consecutive sets that share no rows."""
        tables, features, statistics, sizes, _ = zip(*parts, strict=True)
        joined = [join_tables(same) for same in zip(*tables, strict=True)]
        return cls(joined, join_tables(features), np.concatenate(statistics), np.concatenate(sizes))


class Encoding(Stored):
    """What was learned about the columns."""

    kind: ClassVar[str]  # its name in stored models
    tables: list[TableEncoder]
    features: TableEncoder
    items: list[ItemColumn]
    n_network_statistics: int  # how many of the first statistics the networks read
    n_candidate_statistics = 0  # likewise those that bear on a matched candidate
    n_timing = 0  # how many numbers, after a row's own, say when it happened

    @property
    def shapes(self) -> list[tuple[int, list[int]]]:
        """For each table and then the features: how many numbers, and each category's levels."""
        raise NotImplementedError

    @property
    def n_statistics(self) -> int:
        raise NotImplementedError

    @property
    def n_items(self) -> int:
        return sum(len(column.keys) for column in self.items)

    @property
    def batch_size(self) -> int:
        """How many elements to encode at a time."""
        raise NotImplementedError

    def sizes(self, store: Store) -> np.ndarray:
        """(n_tables, n_sets): how many rows the networks read."""
        return np.array([table.sizes for table in store.tables])

    def encode(self, store: Store, dtype: Any) -> Encoded:
        raise NotImplementedError

    def n_encoded_rows(self, store: Store) -> list[int]:
        """About how many rows `encode` gives for each table."""
        return [int(table.sizes.sum()) for table in store.tables]

    def count_items(self, store: Store) -> csr_matrix:
        """A sparse row per set. They are apart from `encode`, as few models need them."""
        return count_items(self.items, store)

    def read_rows(self, store: Store, encoded: Encoded) -> list[EncodedTable]:
        """For each table, the rows that a prediction reads, set after set."""
        return encoded.tables

    def places(self, store: Store) -> list[np.ndarray]:
        """For each table, where each row that the networks read stands among its set's rows."""
        return [counting(table.sizes) for table in store.tables]

    def all_rows(self, store: Store) -> list[EncodedTable]:
        """For each table, every row of one set in its stored order, with no null row."""
        tables = zip(self.encode(store, np.float32).tables, store.tables, strict=True)
        return [EncodedTable(*(part[: t.sizes[0]] for part in rows)) for rows, t in tables]

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().state()


def counting(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on within each of consecutive runs."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def join_tables(parts: Sequence[EncodedTable]) -> EncodedTable:
    return EncodedTable(*map(np.concatenate, zip(*parts, strict=True)))
