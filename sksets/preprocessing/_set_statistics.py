"""Summarising each set as one row of a plain table."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from sksets._data import Cells, SetArray, read_for_fit, read_for_predict

_STATISTICS = ("mean", "min", "max", "std", "sum")
_CHUNK_CELLS = 2**18


class SetStatistics(TransformerMixin, BaseEstimator):
    """Summarise each set by its size, statistics of its numbers and counts of its categories.

    Numbers, durations and datetimes (both in seconds) give their mean, minimum, maximum,
    standard deviation and sum. Missing values are skipped; where a set has no value, the sum is
    0 and the other statistics are NaN. Set-level numbers pass through, and set-level categories
    are one-hot encoded.

    Parameters
    ----------
    categorical_features : list of str or int, or boolean mask, default=None
        Columns of numbers to count as categories.
    max_categories : int, default=100
        How many categories of each column to count: the most frequent in training.

    Attributes
    ----------
    categories_ : dict of str to ndarray
        The counted categories of each category column, as strings.
    n_features_in_ : int
        The number of columns, including set-level features.
    feature_names_in_ : ndarray of str
        The names of the columns, when they had any.

    Examples
    --------
    >>> from sksets.preprocessing import SetStatistics
    >>> baskets = [["egg", "egg", "rice"], ["rice"]]
    >>> SetStatistics().set_output(transform="pandas").fit_transform(baskets)
       size  x0_count_egg  x0_count_rice
    0   3.0           2.0            1.0
    1   1.0           0.0            1.0
    """

    _parameter_constraints: ClassVar[dict] = {
        "categorical_features": ["array-like", None],
        "max_categories": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(self, *, categorical_features: Any = None, max_categories: int = 100) -> None:
        self.categorical_features = categorical_features
        self.max_categories = max_categories

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns, and the categories to count.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._validate_params()
        sets, self._schema = read_for_fit(
            X, categorical_features=self.categorical_features, owner=type(self).__name__
        )
        self.categories_: dict[str, np.ndarray] = {}
        for set_level in (False, True):
            found = _frequent_levels(sets, set_level, self.max_categories)
            self.categories_.update(zip(self._names(set_level, "category"), found, strict=True))
        self.n_features_in_ = len(self._schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if self._schema.named:
            self.feature_names_in_ = np.array(sets.columns, dtype=object)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Summarise each set.

        Parameters
        ----------
        X : sets
            Sets with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_sets, n_statistics)
            One row per set, in the order of :meth:`get_feature_names_out`.
        """
        check_is_fitted(self, "categories_")
        sets = read_for_predict(X, self._schema, owner=type(self).__name__)
        moments = _Moments(len(sets), len(self._names(False, "number", "duration", "datetime")))
        counts = self._counters(sets, set_level=False)
        for cells, first, sizes in _chunks(sets):
            filled = np.flatnonzero(sizes)
            moments.add(_values(cells), first + filled, sizes[filled])
            for j, counter in enumerate(counts):
                counter.add(cells.codes[:, j], first, sizes)

        cells = sets._set_cells()
        flags = self._counters(sets, set_level=True)
        for j, counter in enumerate(flags):
            counter.add(cells.codes[:, j], 0, np.ones(len(sets), dtype=np.int64))
        return np.column_stack(
            [
                sets.sizes,
                moments.table(),
                *(counter.table() for counter in counts),
                _values(cells),
                *(counter.table() for counter in flags),
            ]
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each statistic.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns, which must match ``feature_names_in_`` if it exists.

        Returns
        -------
        ndarray of str
            The names.
        """
        check_is_fitted(self, "categories_")
        schema = self._schema
        shown = dict(zip(schema.feature_names(), schema.feature_names(input_features), strict=True))
        names = ["size"]
        for set_level in (False, True):
            for name in self._names(set_level, "number", "duration") + self._names(
                set_level, "datetime"
            ):
                names += [shown[name]] if set_level else [f"{shown[name]}_{s}" for s in _STATISTICS]
            for name in self._names(set_level, "category"):
                prefix = shown[name] if set_level else f"{shown[name]}_count"
                names += [f"{prefix}_{level}" for level in self.categories_[name]]
        distinct: dict[str, None] = {}
        for name in names:
            while name in distinct:  # such as a set-level feature called "size"
                name += "_"
            distinct[name] = None
        return np.array(list(distinct), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _names(self, set_level: bool, *kinds: str) -> list[str]:
        return [
            c.name for c in self._schema.columns if c.set_level == set_level and c.kind in kinds
        ]

    def _counters(self, sets: SetArray, *, set_level: bool) -> list["_Counter"]:
        columns = zip(self._names(set_level, "category"), sets._levels(set_level), strict=True)
        return [_Counter(len(sets), levels, self.categories_[name]) for name, levels in columns]


class _Moments:
    """Running statistics per set, so that a set may span several chunks."""

    def __init__(self, n_sets: int, width: int) -> None:
        self.count, self.total, self.squares = np.zeros((3, n_sets, width))
        self.low, self.high = np.full((2, n_sets, width), np.nan)

    def add(self, values: np.ndarray, sets: np.ndarray, sizes: np.ndarray) -> None:
        starts = sizes.cumsum() - sizes
        present = ~np.isnan(values)
        count = np.add.reduceat(present, starts, dtype=np.float64)
        total = np.add.reduceat(np.where(present, values, 0.0), starts)
        mean = total / np.maximum(count, 1)
        deviations = np.where(present, values - np.repeat(mean, sizes, axis=0), 0.0)
        # Merging squared deviations keeps the spread of large values, such as dates, accurate.
        before = self.count[sets]
        weight = before * count / np.maximum(before + count, 1)
        shift = np.where(weight > 0, mean - self.total[sets] / np.maximum(before, 1), 0.0)
        self.squares[sets] += np.add.reduceat(deviations**2, starts) + weight * shift**2
        self.count[sets] += count
        self.total[sets] += total
        self.low[sets] = np.fmin(self.low[sets], np.fmin.reduceat(values, starts))
        self.high[sets] = np.fmax(self.high[sets], np.fmax.reduceat(values, starts))

    def table(self) -> np.ndarray:
        count = np.where(self.count > 0, self.count, np.nan)
        mean, spread = self.total / count, np.sqrt(self.squares / count)
        stacked = np.stack([mean, self.low, self.high, spread, self.total], axis=2)
        return stacked.reshape(len(count), -1)


class _Counter:
    """Counts per set of the chosen categories of one column, matched by value."""

    def __init__(self, n_sets: int, levels: np.ndarray, chosen: np.ndarray) -> None:
        found = pd.Index(chosen, dtype=object).get_indexer(pd.Index(levels, dtype=object))
        # Column 0 collects the categories that are missing or not counted.
        self.columns = np.append(found + 1, 0)
        self.counts = np.zeros((n_sets, len(chosen) + 1))

    def add(self, codes: np.ndarray, first: int, sizes: np.ndarray) -> None:
        owners = np.repeat(np.arange(first, first + len(sizes)), sizes)
        np.add.at(self.counts.reshape(-1), owners * self.counts.shape[1] + self.columns[codes], 1.0)

    def table(self) -> np.ndarray:
        return self.counts[:, 1:]


def _chunks(sets: SetArray) -> Iterator[tuple[Cells, int, np.ndarray]]:
    for positions, first, sizes in sets._store.chunks(max(1, _CHUNK_CELLS // sets.shape[1])):
        yield sets._element_cells(positions), first, sizes


def _values(cells: Cells) -> np.ndarray:
    return np.concatenate([cells.numbers, cells.times], axis=1, dtype=np.float64)


def _frequent_levels(sets: SetArray, set_level: bool, limit: int) -> list[np.ndarray]:
    columns = sets._levels(set_level)
    if not columns:
        return []
    totals = [np.zeros(len(levels) + 1, dtype=np.int64) for levels in columns]
    for cells in [sets._set_cells()] if set_level else (chunk[0] for chunk in _chunks(sets)):
        for j, total in enumerate(totals):
            np.add.at(total, cells.codes[:, j], 1)
    chosen = []
    for levels, total in zip(columns, totals, strict=True):
        used = np.flatnonzero(total[:-1])
        used = used[np.argsort(levels[used])]  # ties go by value, never by code
        chosen.append(np.sort(levels[used[np.argsort(-total[used], kind="stable")[:limit]]]))
    return chosen
