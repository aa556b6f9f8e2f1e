"""The reference sets from which the walks of an explanation start."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sksets._data import Reference, Store

_BATCH_CELLS = 2**22
MIN_WALKS = 4  # whatever they cost

Respond = Callable[[Store], np.ndarray]


class Walk(NamedTuple):
    reference: int
    weight: float
    order: np.ndarray  # in which the parts of the set enter


class Starts(NamedTuple):
    """The prediction for each reference set as it is, and the share that it stands for."""

    values: np.ndarray
    weights: np.ndarray

    @staticmethod
    def predict(reference: Reference, respond: Respond) -> np.ndarray:
        batches = reference.at_true_sizes(_BATCH_CELLS)
        return np.concatenate([respond(batch) for batch in batches])

    @property
    def base(self) -> float:
        return float(self.weights @ self.values)

    def walks(self, affordable: int, n_parts: int) -> list[Walk]:
        """Each order is followed by its reverse, so either of two parts is first equally often."""
        n_walks = max(MIN_WALKS, affordable // 2 * 2)
        references, starts = np.arange(len(self.values)), self
        if n_walks < len(references):
            references, starts = self._fewer(n_walks)
        repeats = 2 if n_walks >= 2 * len(references) else 1
        rng, walks = np.random.default_rng(0), list[Walk]()
        for k, weight in zip(references.tolist(), starts.weights.tolist(), strict=True):
            for _ in range(repeats):
                order = walks[-1].order[::-1] if len(walks) % 2 else rng.permutation(n_parts)
                walks.append(Walk(k, weight / repeats, order))
        return walks

    def _fewer(self, count: int) -> tuple[np.ndarray, Self]:
        """Some, evenly spaced by weight. Their own weights give the same base, exactly."""
        order = self.values.argsort(kind="stable")
        chosen = order[self.weights[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)]
        # A rare class moves the base beyond all the common sets.
        if self.values[chosen[-1]] <= self.base:
            chosen[-1] = order[-1]
        if self.values[chosen[0]] > self.base:
            chosen[0] = order[0]
        values = self.values[chosen]
        is_high, weights = values > self.base, np.full(count, 1 / count)
        if is_high.any() and not is_high.all():
            low, high = values[~is_high].mean(), values[is_high].mean()
            share = (self.base - low) / (high - low)
            weights = np.where(is_high, share / is_high.sum(), (1 - share) / (~is_high).sum())
        return chosen, self._replace(values=values, weights=weights)
