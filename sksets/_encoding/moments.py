"""Counts, means, spreads and extremes of columns, gathered a chunk of rows at a time."""

import numpy as np


class Moments:
    """Each attribute is (n_sets, n_columns). NaN is skipped, and no finite value overflows."""

    def __init__(self, n_columns: int, n_sets: int | None = None):
        """Without `n_sets`, all rows count as one set."""
        self.is_pooled, n_sets = n_sets is None, n_sets or 1
        self.count, self.total, self.mean, self.spread = np.zeros((4, n_sets, n_columns))
        self.low, self.high = np.full((2, n_sets, n_columns), np.nan)

    def pool(self, values: np.ndarray) -> None:
        """Take rows, whatever their sets."""
        self.add(values, np.zeros(1, int), np.array([len(values)]))

    def add(self, values: np.ndarray, sets: np.ndarray, sizes: np.ndarray) -> None:
        """Take rows, of which ``sizes[i]``, at least one, belong to set ``sets[i]``."""
        if not values.size:
            return
        runs = _Runs(sizes, self.is_pooled)
        low = self.low[sets] = np.fmin(self.low[sets], runs.reduce(np.fmin, values))
        high = self.high[sets] = np.fmax(self.high[sets], runs.reduce(np.fmax, values))
        # Working in units near the largest value keeps squares finite. A power of two is exact.
        unit = np.ldexp(0.5, np.frexp(np.nan_to_num(np.maximum(-low, high)))[1])
        z = values / runs.spread_out(unit.astype(values.dtype))
        missing = np.isnan(z)
        count = sizes[:, None] - (runs.reduce(np.add, missing, np.int64) if missing.any() else 0)
        np.copyto(z, 0, where=missing)
        total = runs.reduce(np.add, z, np.float64)
        mean = total / np.maximum(count, 1)
        z -= runs.spread_out(mean.astype(z.dtype))
        np.copyto(z, 0, where=missing)

        # Merging deviations from the mean keeps the spread of large values, such as dates, exact.
        together = np.maximum(self.count[sets] + count, 1)
        old, new = self.count[sets] / together, count / together
        shift = mean - self.mean[sets] / unit
        variance = runs.sum_of_squares(z) / together
        variance += old * (self.spread[sets] / unit) ** 2 + old * new * shift**2
        self.mean[sets] = (self.mean[sets] / unit + new * shift) * unit
        self.spread[sets] = np.sqrt(variance) * unit
        self.count[sets] += count
        with np.errstate(over="ignore", invalid="ignore"):  # a sum may truly be too large
            self.total[sets] += total * unit


class _Runs:
    """Arithmetic on consecutive runs of rows. numpy is much faster on a single run."""

    def __init__(self, sizes: np.ndarray, is_single: bool):
        self.sizes, self.starts, self.is_single = sizes, sizes.cumsum() - sizes, is_single

    def reduce(
        self, function: np.ufunc, values: np.ndarray, dtype: type | None = None
    ) -> np.ndarray:
        if self.is_single:
            return function.reduce(values, dtype=dtype, keepdims=True)
        return function.reduceat(values, self.starts, dtype=dtype)

    def sum_of_squares(self, values: np.ndarray) -> np.ndarray:
        if self.is_single:
            return np.einsum("ij,ij->j", values, values)[None]
        return self.reduce(np.add, np.square(values))

    def spread_out(self, per_run: np.ndarray) -> np.ndarray:
        return per_run if self.is_single else per_run.repeat(self.sizes, axis=0)
