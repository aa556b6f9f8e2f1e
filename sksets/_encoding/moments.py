"""Counts, means, spreads and extremes of columns, gathered a chunk of rows at a time."""

import numpy as np


class Moments:
    """Each attribute is (n_sets, n_columns). NaN is skipped, and no finite value overflows."""

    def __init__(self, n_columns: int, n_sets: int = 1):
        self.count, self.total, self.mean, self.spread = np.zeros((4, n_sets, n_columns))
        self.low, self.high = np.full((2, n_sets, n_columns), np.nan)

    def pool(self, values: np.ndarray) -> None:
        """Take rows, all as the first set's."""
        self.add(values, np.zeros(1, int), np.array([len(values)]))

    def add(self, values: np.ndarray, sets: np.ndarray, sizes: np.ndarray) -> None:
        """Take rows, of which ``sizes[i]``, at least one, belong to set ``sets[i]``.

        Each set's new rows give a mean and the squared deviations from it. Merging those with what
        it had keeps the spread of large values, such as dates, exact.
        """
        if not values.size:
            return
        # numpy reduces far faster along a row, so here each column of the values is one.
        columns, starts = np.ascontiguousarray(values.T), sizes.cumsum() - sizes

        def by_set(
            function: np.ufunc, columns: np.ndarray, dtype: type | None = None
        ) -> np.ndarray:
            return function.reduceat(columns, starts, axis=1, dtype=dtype).T

        low = self.low[sets] = np.fmin(self.low[sets], by_set(np.fmin, columns))
        high = self.high[sets] = np.fmax(self.high[sets], by_set(np.fmax, columns))
        # Working in units near the largest value keeps squares finite. A power of two is exact.
        unit = np.ldexp(0.5, np.frexp(np.nan_to_num(np.maximum(-low, high)))[1])
        z = columns / unit.T.astype(values.dtype).repeat(sizes, axis=1)
        missing = np.isnan(z)
        count = sizes[:, None] - (by_set(np.add, missing, np.int64) if missing.any() else 0)
        np.copyto(z, 0, where=missing)
        total = by_set(np.add, z, np.float64)
        mean = total / np.maximum(count, 1)
        z -= mean.T.astype(z.dtype).repeat(sizes, axis=1)
        np.copyto(z, 0, where=missing)

        together = np.maximum(self.count[sets] + count, 1)
        old, new = self.count[sets] / together, count / together
        shift = mean - self.mean[sets] / unit
        variance = by_set(np.add, np.square(z, out=z)) / together
        variance += old * (self.spread[sets] / unit) ** 2 + old * new * shift**2
        self.mean[sets] = (self.mean[sets] / unit + new * shift) * unit
        self.spread[sets] = np.sqrt(variance) * unit
        self.count[sets] += count
        with np.errstate(over="ignore", invalid="ignore"):  # a sum may truly be too large
            self.total[sets] += total * unit
