"""Numbers whose meaning depends on a category, as a value depends on what was measured."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sksets._encoding.scaling import Tails
from sksets._encoding.sharing import MIN_KEYS
from sksets._stored import Stored

_MIN_EXPLAINED = 0.5  # of the variance of the number's ranks
_MIN_ROWS_PER_LEVEL = 10
_TRIMMED = 0.005  # of each tail, so that a typing error does not set the scale


@dataclass
class LevelScale(Stored):
    """Standardises one number within each level of one category."""

    number: int
    category: int
    center: np.ndarray
    scale: np.ndarray

    def transform(self, numbers: np.ndarray, codes: np.ndarray, tails: Tails) -> np.ndarray:
        levels = codes[:, self.category]
        values = numbers[:, self.number].astype(np.float64)
        return tails.standardise(values, self.center[levels], self.scale[levels])


def fit_level_scales(
    numbers: np.ndarray, columns: range, codes: np.ndarray, keys: np.ndarray, n_levels: list[int]
) -> list[LevelScale]:
    """One scale for each of the `columns` that a category mostly explains. `keys` are the rows'."""
    scales = []
    for number in columns if n_levels else ():
        present = ~np.isnan(numbers[:, number])
        values, levels = pd.Series(numbers[present, number], dtype=np.float64), codes[present]
        ranks = values.rank().to_numpy() - (len(values) + 1) / 2
        explained = [_explained_share(ranks, column) for column in levels.T]
        category = int(np.argmax(explained))
        if explained[category] > _MIN_EXPLAINED:
            n_keys = pd.Series(keys[present]).groupby(levels[:, category]).transform("nunique")
            shared = values.where(n_keys >= MIN_KEYS)
            moments = _trimmed_moments(shared, levels[:, category], n_levels[category])
            scales.append(LevelScale(number, category, *moments))
    return scales


def _explained_share(centred: np.ndarray, levels: np.ndarray) -> float:
    counts = np.bincount(levels)
    if not centred.any() or len(levels) < _MIN_ROWS_PER_LEVEL * np.count_nonzero(counts):
        return 0.0
    between = np.bincount(levels, centred) ** 2 / np.maximum(counts, 1)
    return float(between.sum() / (centred @ centred))


def _trimmed_moments(
    values: pd.Series, levels: np.ndarray, n_levels: int
) -> tuple[np.ndarray, np.ndarray]:
    low, high = (values.groupby(levels).transform("quantile", q) for q in (_TRIMMED, 1 - _TRIMMED))
    grouped = values.clip(low, high).groupby(levels)
    center, scale = (m.reindex(range(n_levels)).to_numpy() for m in (grouped.mean(), grouped.std()))
    varies = scale > 1e-9 * np.abs(center)
    return np.where(varies, center, 0), np.where(varies, scale, np.inf)
