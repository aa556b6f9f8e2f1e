"""Gathering the encoded rows of one table from batches of histories."""

from typing import Any

import numpy as np

from sksets._data import Store, Table
from sksets._encoding.history.batches import Batch
from sksets._encoding.history.matching import Match
from sksets._encoding.history.shared_rows import Recency, SharedRows
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.level_keys import NO_KEY
from sksets._encoding.table import TableEncoder


class RowsBuilder:
    """The first row is the null row, which every empty set reads."""

    def __init__(self, encoder: TableEncoder, matches: list[Match], now: np.ndarray, dtype: Any):
        self.matches, self.now, self.dtype = matches, now, dtype
        self.starts = np.zeros(len(now), np.int64)
        self.n_rows = 1
        self.rows = [encoder.null_row(dtype)]
        self.times = [now[:1]]
        self.events = [np.zeros(1, np.int64)]
        self.keys = [np.full((1, len(matches)), NO_KEY)]

    def add(self, timeline: Timeline, batch: Batch) -> None:
        n_rows = len(timeline.order)
        if n_rows == 0:
            return
        self.starts[batch.sets] = self.n_rows + timeline.starts[batch.histories]
        self.n_rows += n_rows
        self.rows.append(timeline.encode(self.dtype))
        self.events.append(timeline.events)
        if timeline.times is not None:
            self.times.append(timeline.times)
        self.keys.append(_as_columns([match.row_keys(timeline) for match in self.matches], n_rows))

    def shared_rows(
        self,
        store: Store,
        table: Table,
        recency: Recency | None,
        latest_only: bool,
        is_weighted: bool,
    ) -> SharedRows:
        return SharedRows(
            starts=np.where(table.sizes > 0, self.starts, 0),
            sizes=table.sizes,
            latest_only=latest_only,
            is_weighted=is_weighted,
            recency=recency,
            times=np.concatenate(self.times),
            events=np.concatenate(self.events),
            now=self.now,
            row_keys=np.concatenate(self.keys),
            set_keys=_as_columns([match.set_keys(store) for match in self.matches], len(store)),
        )


def _as_columns(keys: list[np.ndarray], length: int) -> np.ndarray:
    return np.array(keys, np.int64).reshape(len(keys), length).T
