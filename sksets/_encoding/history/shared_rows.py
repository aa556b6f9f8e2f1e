"""The rows of histories are encoded once. What depends on the set is added as they are read."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sksets._data import span
from sksets._encoding.table import EncodedTable

TIMELESS = np.array([0.0, 0.0, 0.0, 1.0])  # what a row with no time has for its Recency


class Recency(NamedTuple):
    """Turns a row's age and its rank from the latest into numbers of about unit scale.

    The last is the row's weight when the networks average its table.
    """

    unit: float  # ages below this are hardly told apart
    center: float
    scale: float

    @classmethod
    def fit(cls, ages: np.ndarray, unit: float) -> Self:
        logs = np.log1p(ages / unit) if len(ages) else np.zeros(1)
        return cls(unit, float(logs.mean()), max(float(logs.std()), 0.1))

    def transform(self, ages: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        scores = (np.log1p(ages / self.unit) - self.center) / self.scale
        log_ranks = 1.5 * (np.log1p(ranks) - 1)
        return np.stack([scores, log_ranks, 2 * (ranks == 0), 1 / (1 + ranks)], -1)


class RowSample(NamedTuple):
    """(n_sets, width) places in each set, the earliest first, and how many rows each stands for."""

    places: np.ndarray
    weights: np.ndarray


def sample_rows(
    sizes: np.ndarray, width: int, latest_only: bool, rng: np.random.Generator | None = None
) -> RowSample:
    """A set of more than `width` rows gives its latest, and one from each stretch of the others.

    With no `rng`, that is the middle one, so a prediction repeats. A smaller set is padded with its
    last row, at a weight of zero. An empty one has its null row.
    """
    counts = np.maximum(sizes, 1)[:, None]
    places = np.minimum(np.arange(width), counts - 1)
    weights = (np.arange(width) < counts).astype(np.float32)
    is_long = sizes > width
    if not is_long.any():
        return RowSample(places, weights)
    n_sampled = 0 if latest_only else width // 2
    n_skipped = counts[is_long] - width
    # Counting back from the latest row, stretch j runs from edges[j] to edges[j + 1].
    into_the_sample = np.maximum(np.arange(width + 1) - (width - n_sampled), 0) / max(n_sampled, 1)
    # The older the rows, the longer the stretch. Saved models depend on this curve.
    edges = np.arange(width + 1) + (n_skipped * np.square(into_the_sample)).astype(np.int64)
    lengths = np.diff(edges)
    draws = 0.5 if rng is None else rng.random(lengths.shape)
    back = edges[:, :-1] + (draws * lengths).astype(np.int64)
    places[is_long] = counts[is_long] - 1 - back[:, ::-1]
    weights[is_long] = lengths[:, ::-1]
    return RowSample(places, weights)


@dataclass
class SharedRows:
    """Which rows of an encoded table each set holds. An empty set has the null row."""

    starts: np.ndarray
    sizes: np.ndarray
    latest_only: bool
    is_weighted: bool  # whether a sample stands in for all the rows, which a prediction reads
    recency: Recency | None  # None in a table with no time
    times: np.ndarray  # of each row
    events: np.ndarray  # of each row: a number that grows with each new time
    now: np.ndarray  # of each set
    row_keys: np.ndarray  # (n_rows, n_matches)
    set_keys: np.ndarray  # (n_sets, n_matches)

    def read(
        self, sets: np.ndarray, width: int, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(n_sets, width) rows, their weights, and their `columns`."""
        places, weights = sample_rows(self.sizes[sets], width, self.latest_only, rng)
        weights = weights if self.is_weighted else weights.clip(max=1)
        rows = places + self.starts[sets, None]
        return rows, weights, self.columns(rows, sets[:, None])

    def with_columns(
        self, table: EncodedTable, places: np.ndarray, sets: np.ndarray
    ) -> EncodedTable:
        """Some rows, each given by its set and its place there, with their `columns`."""
        rows = self.starts[sets] + places
        parts = [table.numbers[rows], self.columns(rows, sets)]
        return EncodedTable(np.hstack(parts, dtype=table.numbers.dtype), table.codes[rows])

    def columns(self, rows: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """For pairs of a row and a set: whether the row matches, and when it happened."""
        sizes = self.sizes[sets]
        when = np.tile(TIMELESS, (*rows.shape, 1))
        if self.recency is not None and sizes.any():
            has_rows = sizes > 0
            ages = np.where(has_rows, span(self.times[rows], self.now[sets]), 0)
            latest = self.starts[sets] + np.maximum(sizes, 1) - 1
            ranks = self.events[latest] - self.events[rows]
            when = np.where(has_rows[..., None], self.recency.transform(ages, ranks), when)
        if self.is_weighted:  # or a sampled row, standing for many, would drown the latest
            when[..., -1] **= 2
        return np.concatenate([self.row_keys[rows] == self.set_keys[sets], when], -1)
