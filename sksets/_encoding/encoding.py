"""From a store to the flat arrays that the networks read."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Store
from sksets._encoding.kinds.base import Rows
from sksets._encoding.statistics import Statistics, statistics_sample_size
from sksets._encoding.table import EncodedTable, TableEncoder
from sksets._encoding.table_fit import fit_table

_BATCH_CELLS = 2**21
_WORKING_COLUMNS = 4  # what encoding holds per element besides its result


class Encoded(NamedTuple):
    elements: EncodedTable  # set after set. An empty set has one null element
    features: EncodedTable  # a row per set
    statistics: np.ndarray  # a row per set


@dataclass
class Encoding:
    """What was learned about the columns."""

    elements: TableEncoder
    features: TableEncoder
    statistics: Statistics | None

    @classmethod
    def fit(cls, store: Store, *, statistics: bool, keep_constant: bool) -> Self:
        """The sets should be in an order unrelated to their content."""
        elements, features = (fit_table(t, store, keep_constant) for t in store.all_tables)
        encoding = cls(elements, features, None)
        if statistics:
            encoding.statistics = Statistics.plan(elements, features)
            width = encoding.encode(store.take(slice(1)), np.float32, raw=True).statistics.shape[1]
            batches = store.take(slice(statistics_sample_size(width))).batches(encoding.batch_size)
            raw = [encoding.encode(batch, np.float32, raw=True).statistics for batch in batches]
            encoding.statistics.fit_scale(np.concatenate(raw))
        return encoding

    @property
    def n_statistics(self) -> int:
        return 0 if self.statistics is None else len(self.statistics.kept)

    @property
    def batch_size(self) -> int:
        """How many elements to encode at a time."""
        width = self.elements.width + len(self.elements.n_levels) + _WORKING_COLUMNS
        return max(1, _BATCH_CELLS // width)

    def encode(self, store: Store, dtype: Any, *, raw: bool = False) -> Encoded:
        """Encode sets. With `raw`, the statistics are not standardised."""
        elements = self.elements.empty(int(np.maximum(store.sizes, 1).sum()), dtype)
        features, statistics = self.features.empty(len(store), dtype), []
        rows = sets = slice(0, 0)
        for batch in store.batches(self.batch_size):
            sizes, cells = batch.sizes, batch.features.read()
            rows = slice(rows.stop, rows.stop + int(np.maximum(sizes, 1).sum()))
            sets = slice(sets.stop, sets.stop + len(batch))
            own = EncodedTable(elements.numbers[rows], elements.codes[rows])
            own_features = EncodedTable(features.numbers[sets], features.codes[sets])
            self.elements.transform(Rows(batch.tables[0].read(), sizes, cells), own)
            self.features.transform(Rows(cells, batch.features.sizes, cells), own_features)
            if self.statistics is None:
                statistics.append(np.empty((len(batch), 0), dtype))
                continue
            found = self.statistics.compute(own, sizes, own_features)
            statistics.append(found if raw else self.statistics.standardise(found).astype(dtype))
        return Encoded(elements, features, np.concatenate(statistics))

    def state(self) -> dict[str, Any]:
        return {
            "elements": self.elements.state(),
            "features": self.features.state(),
            "statistics": None if self.statistics is None else self.statistics.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        statistics = state["statistics"]
        return cls(
            TableEncoder.from_state(state["elements"]),
            TableEncoder.from_state(state["features"]),
            None if statistics is None else Statistics.from_state(statistics),
        )
