"""What a time adds to a table: columns that say when a row happened, and a way to sample rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._stored import Stored

# The columns of a row with no time: the null row, or one in a table beside others that have times.
TIMELESS = np.array([0.0, 0.0, 0.0, 1.0])


@dataclass
class Timing(Stored):
    unit: float  # ages below this are hardly told apart
    center: float  # of the logarithms of the ages
    scale: float
    n_read: int | None  # the most rows of a set that a prediction reads
    latest_only: bool  # whether those are just the latest, with no sample of the others

    @classmethod
    def fit(cls, ages: np.ndarray, unit: float, n_read: int | None, latest_only: bool) -> Self:
        logs = np.log1p(ages / unit) if len(ages) else np.zeros(1)
        return cls(unit, float(logs.mean()), max(float(logs.std()), 0.1), n_read, latest_only)

    def columns(self, ages: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """From rows' ages and their ranks from the latest, numbers of about unit scale.

        The last is the row's weight when the networks average its table.
        """
        scores = (np.log1p(ages / self.unit) - self.center) / self.scale
        log_ranks = 1.5 * (np.log1p(ranks) - 1)
        weights = 1 / (1 + ranks)
        if self.n_read is None:  # or a sampled row, standing for many, would drown the latest
            weights = weights**2
        return np.stack([scores, log_ranks, 2 * (ranks == 0), weights], -1)

    def sample(
        self, sizes: np.ndarray, width: int, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For sets of over `width` rows: places, the earliest first, and the weight of each.

        Half are the latest rows. The older ones are cut into stretches that grow with age, and each
        gives one row. With no `rng`, that is its middle one, so a prediction repeats.
        """
        n_sampled = 0 if self.latest_only else width // 2
        n_skipped = sizes[:, None] - width
        # Counting back from the latest row, stretch j runs from edges[j] to edges[j + 1].
        # Stored models depend on this curve.
        steps = np.arange(width + 1)
        into_the_sample = np.maximum(steps - (width - n_sampled), 0) / max(n_sampled, 1)
        edges = steps + (n_skipped * np.square(into_the_sample)).astype(np.int64)
        lengths = np.diff(edges)
        draws = 0.5 if rng is None else rng.random(lengths.shape)
        back = edges[:, :-1] + (draws * lengths).astype(np.int64)
        # A row stands for its stretch only if a prediction will read the whole stretch.
        weights = lengths if self.n_read is None else np.ones_like(lengths)
        return sizes[:, None] - 1 - back[:, ::-1], weights[:, ::-1]
