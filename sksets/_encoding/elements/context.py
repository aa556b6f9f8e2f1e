"""How each element stands in its set. Attention could learn these, but only from many sets."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sksets._data import Store, starts_of
from sksets._encoding.kinds.categories import level_flags
from sksets._encoding.runs import of_own_run
from sksets._encoding.statistics.plan import commonest_levels
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.table import Columns, TableEncoder, own_columns, with_null_row
from sksets._encoding.table_rows import TableRows
from sksets._stored import Stored

_SAMPLED_ELEMENTS = 2**15  # that the scales of the context are learned from
_MAX_KINDS, _MAX_CROSSED = 8, 320  # levels of a category, and products with them
_MAX_CROSSED_ELEMENTS = 2**18  # in training. More would fill the memory, and need no help


@dataclass
class ElementContext(Stored):
    """It adds columns to each element, and gives it statistics: all that is known of it alone."""

    compared: list[int]  # the encoded numbers that have a context
    counted_levels: list[list[int]]  # of the elements' categories, and of the sets'
    scaler: StatisticScaler
    kinds: list[int]  # the flags of a category that tells a set's elements apart, such as options
    n_crossed: int = 0  # how many of the other statistics are also given for each of those kinds
    n_statistics: int = 0
    max_ranked: int = 24  # columns. Wider elements get only their gaps to the mean

    @classmethod
    def fit(
        cls, store: Store, encoder: TableEncoder, features: TableEncoder, n_shape_columns: int
    ) -> Self:
        """No set may be empty."""
        sample, own = next(store.batches(_SAMPLED_ELEMENTS)), own_columns(encoder.kinds)
        counted = [[by.count for by in commonest_levels(e)] for e in (encoder, features)]
        context = cls(
            compared=[j for kind in ("number", "datetime") for j in own.get(kind, ())],
            counted_levels=counted,
            scaler=StatisticScaler.fit(np.empty((1, 0))),
            kinds=[],
        )
        numbers, codes = TableRows(sample.tables[0], sample, encoder, np.float64).columns
        context.scaler = StatisticScaler.fit(context._raw(numbers[:-1], sample.sizes))
        n_plain = encoder.width + features.width + sum(map(sum, counted))
        n_plain += context.width + n_shape_columns
        if store.sizes.sum() <= _MAX_CROSSED_ELEMENTS:
            context.kinds = _choose_kinds(codes[:-1], sample.sizes, counted[0])
            context.n_crossed = min(n_plain, _MAX_CROSSED // max(len(context.kinds), 1))
        context.n_statistics = n_plain + len(context.kinds) * context.n_crossed
        return context

    @property
    def width(self) -> int:
        """Of the added columns."""
        return len(self.scaler.kept)

    def extend(
        self, store: Store, rows: Columns, features: Columns, shape: np.ndarray, dtype: Any
    ) -> tuple[Columns, np.ndarray]:
        """The rows with their added columns, and their statistics, which include the `shape`."""
        numbers, codes = (part[:-1] for part in rows)  # no set is empty, so none reads the null row
        context, _ = self.scaler.transform(self._raw(numbers, store.sizes))
        extended = with_null_row(np.hstack([numbers, context], dtype=dtype))

        of_the_set = np.hstack(
            [features.numbers, level_flags(features.codes, self.counted_levels[1])]
        )
        flags = level_flags(codes, self.counted_levels[0])
        parts = [numbers, flags, of_the_set.repeat(store.sizes, axis=0), context, shape]
        plain = np.hstack(parts, dtype=dtype)
        crossed = (flags[:, [kind]] * plain[:, : self.n_crossed] for kind in self.kinds)
        return Columns(extended, rows.codes), np.hstack([plain, *crossed])

    def _raw(self, numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _in_the_set(numbers[:, self.compared], sizes, len(self.compared) <= self.max_ranked)


def _in_the_set(values: np.ndarray, sizes: np.ndarray, with_ranks: bool) -> np.ndarray:
    """From (n_elements, n_columns) standard scores, set after set."""
    size = sizes.repeat(sizes)[:, None]
    gaps = values - of_own_run(np.add, values, sizes) / size
    oddness = np.linalg.norm(gaps, axis=1, keepdims=True)
    parts = [
        np.log(size),
        gaps,
        oddness,
        oddness - of_own_run(np.add, oddness, sizes) / size,
        of_own_run(np.maximum, oddness, sizes) - oddness,
    ]
    if with_ranks:
        ranks = pd.DataFrame(values).groupby(np.arange(len(sizes)).repeat(sizes)).rank().to_numpy()
        parts.append((ranks - 0.5) / size)
        parts += [values - of_own_run(own, values, sizes) for own in (np.minimum, np.maximum)]
    return np.hstack(parts)


def _choose_kinds(codes: np.ndarray, sizes: np.ndarray, n_levels: list[int]) -> list[int]:
    """Among the flags, those of the category with few levels that varies most within sets.

    A linear model needs slopes for each: what a set's elements share cancels in a choice.
    """
    differs = (codes != codes[starts_of(sizes).repeat(sizes)]).mean(0)
    differs *= np.array(n_levels) <= _MAX_KINDS
    if not differs.any():
        return []
    column = int(differs.argmax())
    return list(range(sum(n_levels[:column]), sum(n_levels[: column + 1])))
