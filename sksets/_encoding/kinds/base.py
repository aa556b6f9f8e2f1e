"""What an encoder of one kind of column receives, and what it must give."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sksets._data import Cells, Store, Table
from sksets._stored import Stored

ABSENT = np.empty((0, 0))  # a part that a kind does not give

# For the first so many sets, a row each. They are asked for, as a class takes a column of its own.
Scores = Callable[[int], np.ndarray]


class KindInput(NamedTuple):
    """The rows that some sets hold in one table."""

    cells: Cells
    sizes: np.ndarray  # how many of the rows belong to each set
    features: Cells | None  # the set-level features, unless sets share the rows
    dates: Cells | None  # when each row happened, if the sets' times are timestamps


class Coded(NamedTuple):
    """Wide columns whose rows repeat. Statistics add them up without writing them out."""

    distinct: np.ndarray
    codes: np.ndarray  # for each row, its place among those


class Parts(NamedTuple):
    """What some columns become, as 2-D arrays with one row per row read."""

    raw: np.ndarray = ABSENT  # any scale, with NaN for missing. The table's scaler reads them
    ready: np.ndarray | list[Coded] = ABSENT  # finite and of about unit scale, so used as they are
    codes: np.ndarray = ABSENT  # int32 rows of an embedding table, one table per column


class Width(NamedTuple):
    """The number of columns in each of the `Parts`."""

    raw: int = 0
    ready: int = 0
    n_levels: tuple[int, ...] = ()  # the number of codes, for each column of codes


class KindEncoder(Stored, ABC):
    """Encodes all the columns of one kind in one table.

    A subclass is a dataclass. Its fields hold what it learned, and every constant that shapes it.
    """

    n_columns: int  # how many it reads. If it gives raw numbers, the first stand for these

    @classmethod
    @abstractmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        """Learn from `table`, which is one of the tables of the training sets `store`.

        `scores` are the target's. They include the sets that will be held out, so whatever is
        learned from them must be beyond chance.
        """

    @property
    @abstractmethod
    def width(self) -> Width:
        """How many columns `transform` gives."""

    @abstractmethod
    def transform(self, rows: KindInput) -> Parts:
        """What its columns become. It must give the same for a set in any batch."""


def has_context(table: Table, store: Store) -> bool:
    """Whether a row's encoding may depend on the rest of its set.

    A row with a time is encoded once, for all the cutoffs that see it.
    """
    return table is not store.features and table.time is None
