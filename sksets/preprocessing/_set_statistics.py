"""Summarising each set as one row of a plain table."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksets._constraints import POSITIVE, validate_parameters
from sksets._data import (
    ELEMENTS,
    FEATURES,
    Allow,
    Clock,
    Field,
    Positions,
    Table,
    check_long_table,
    check_target_alignment,
    commonest_first,
    group_numbers,
    level_places,
    read_for_fit,
    read_per_set,
    rows_per_chunk,
    span,
    with_allow,
    with_ids,
)
from sksets._encoding import Blocks, Moments
from sksets.preprocessing._base import SetsTransformerBase

_STATISTICS = ("mean", "min", "max", "std", "sum")
_MAX_READINGS = 32  # of a row, on average. Beyond that, time matters more than memory


class SetStatistics(TransformerMixin, SetsTransformerBase, module="sksets.preprocessing"):
    """Summarise each set by its size, statistics of its numbers and counts of its categories.

    Numbers, durations and datetimes (both in seconds) give their mean, minimum, maximum,
    standard deviation and sum. Missing values are skipped; where a set has no value, the sum is
    0 and the other statistics are NaN. Set-level numbers pass through, and set-level categories
    are one-hot encoded.

    Each table is summarised on its own. In sets that have times, these and the other dates count as
    ages: seconds, or the unit of the numbers, before the cutoff or the set's latest row.

    Parameters
    ----------
    categorical_features : list of str or int, or boolean mask, default=None
        Columns of numbers to count as categories, beside repeating ids such as "product_id".
    max_categories : int, default=100
        How many categories of each column to count: the most frequent in training. One that only
        one set or group has is neither counted nor stored.
    allow : str or list of str, default=()
        The checks whose :class:`~sksets.DataError` is not to be raised.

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
    >>> baskets = [["egg", "egg", "rice"], ["rice"], ["egg", "tea"]]
    >>> SetStatistics().set_output(transform="pandas").fit_transform(baskets)
       size  x0_count_egg  x0_count_rice
    0   3.0           2.0            1.0
    1   1.0           0.0            1.0
    2   2.0           1.0            0.0
    """

    _parameter_constraints: ClassVar[dict] = {
        "categorical_features": ["array-like", None],
        "max_categories": [POSITIVE],
        "allow": "no_validation",
    }

    def __init__(
        self, *, categorical_features: Any = None, max_categories: int = 100, allow: Allow = ()
    ) -> None:
        self.categorical_features = categorical_features
        self.max_categories = max_categories
        self.allow = allow

    @with_allow
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns, and the categories to count.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : array-like, default=None
            Not learned from. An index that holds the sets' ids in another order is refused.

        Returns
        -------
        self
            The fitted transformer.
        """
        validate_parameters(self)
        sets, schema = read_for_fit(
            X, categorical_features=self.categorical_features, owner=type(self).__name__
        )
        check_target_alignment(sets, y)  # the next step of a pipeline no longer sees the ids
        check_long_table(sets, read_per_set(y, "y") if sets.flat and y is not None else None)
        self._remember(schema)
        sets, groups = schema.as_shown(sets), group_numbers(sets)
        self.categories_ = {}
        for table in sets.all_tables:
            for field in table.fields_of("category"):
                is_shared = sets.each_row_once(table).shared_levels(field, groups)
                commonest = commonest_first(field.levels, _level_counts(table, field) * is_shared)
                self.categories_[field.name] = np.sort(commonest[: self.max_categories])
        return self

    @with_allow
    def transform(self, X: Any) -> np.ndarray:
        """Summarise each set.

        Parameters
        ----------
        X : sets
            Sets with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_sets, n_statistics)
            One row per set, in the order of :meth:`get_feature_names_out`. With pandas output, the
            index holds the sets' ids.
        """
        check_is_fitted(self, "categories_")
        sets = self._schema.as_shown(self._read(X))
        clock = Clock(sets)
        parts = [part for table in sets.all_tables for part in self._summarise(table, clock)]
        return with_ids(np.column_stack(parts), sets, self, get_config())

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
        names = []
        for table in (*schema.tables, FEATURES):
            time = schema.times.get(table, [])[:1]
            suffix = "_age" if schema.has_dates else ""
            dates = [shown[name] + suffix for name in schema.names_of(table, "datetime")]
            numbers = []
            for name in schema.names_of(table, "number", "duration", "vector"):
                components = [f"{shown[name]}_{j}" for j in range(schema.widths.get(name, 0))]
                numbers += components or [shown[name]]
            numbers += dates + [f"{name}_age" for name in time]
            if table == FEATURES:
                names += numbers
            else:
                names.append("size" if table == ELEMENTS else f"{table}.size")
                names += [f"{name}_{statistic}" for name in numbers for statistic in _STATISTICS]
            for name in schema.names_of(table, "category"):
                prefix = shown[name] if table == FEATURES else f"{shown[name]}_count"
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

    def _summarise(self, table: Table, clock: Clock) -> list[np.ndarray]:
        """The statistics of the numbers, and then the counts."""
        n_readings = table.sizes.sum() / max(table.union().rows.sizes.sum(), 1)
        reader = _SharedRows(table) if n_readings > _MAX_READINGS else _OwnRows(table)
        statistics = reader.statistics(clock)
        counts = []
        for field in table.fields_of("category"):
            chosen = self.categories_[field.name]
            # A last slot collects the levels that are missing or not chosen, whose place is -1.
            slots = np.append(level_places(field.levels, chosen), -1) % (len(chosen) + 1)
            counts.append(reader.count(field, slots, len(chosen) + 1)[:, :-1])
        if table.name == FEATURES:
            return [statistics[:, :, 0], *counts]  # the mean of one row is the value itself
        return [table.sizes, statistics.reshape(len(statistics), -1), *counts]


class _OwnRows:
    """Reads each set's rows for it alone, a chunk at a time."""

    def __init__(self, table: Table):
        self.table = table

    def statistics(self, clock: Clock) -> np.ndarray:
        """(n_sets, n_numbers, n_statistics)"""
        table = self.table
        width = sum(field.width for field in table.columns)
        moments = Moments(width - len(table.fields_of("category")), len(table.sizes))
        for chunk in table.chunks(rows_per_chunk(width)):
            values = _numbers(table, clock, chunk.positions, chunk.owners)
            filled = np.flatnonzero(chunk.counts)
            moments.add(values, chunk.first_set + filled, chunk.counts[filled])
        mean, spread = np.where(moments.count > 0, [moments.mean, moments.spread], np.nan)
        return np.stack([mean, moments.low, moments.high, spread, moments.total], axis=2)

    def count(self, field: Field, slots: np.ndarray, n_slots: int) -> np.ndarray:
        """(n_sets, n_slots), given the slot of each level."""
        counts = np.zeros((len(self.table.sizes), n_slots))
        for chunk in self.table.chunks(rows_per_chunk(1)):
            cells = chunk.owners * n_slots + slots[field.read(chunk.positions)]
            np.add.at(counts.reshape(-1), cells, 1.0)  # which is fast only in one dimension
        return counts


class _SharedRows:
    """Gives the same from one reading of each row, but holds all the rows at once."""

    def __init__(self, table: Table):
        rows, _, starts = table.union()
        self.table, self.positions, self.n_rows = table, rows.positions(), rows.sizes.sum()
        self.blocks = Blocks(starts, starts + table.sizes, self.n_rows)
        self.weights = self.blocks.weights(None)

    def statistics(self, clock: Clock) -> np.ndarray:
        # All ages are taken from one set's moment, and then moved to each set's own.
        table, blocks, origin = self.table, self.blocks, clock.is_known.argmax()
        values = _numbers(table, clock, self.positions, np.full(self.n_rows, origin))
        n_ages = len(table.fields_of("datetime")) * clock.has_dates + bool(table.time)
        delays = np.where(clock.is_known, span(clock.now[[origin]], clock.now), np.nan)

        found = np.empty((len(table.sizes), values.shape[1], len(_STATISTICS)))
        for j, column in enumerate(values.T):
            shift = delays if j >= values.shape[1] - n_ages else 0
            is_known = ~np.isnan(column)
            terms = np.column_stack([is_known, np.where(is_known, column, 0)])
            count, total = blocks.total(terms, self.weights, None).T
            low, high = (blocks.extreme(own, column, None) + shift for own in (np.fmin, np.fmax))
            with np.errstate(invalid="ignore"):  # a mean of no values is NaN
                mean, spread = blocks.mean_and_spread(column)
            found[:, j] = np.transpose([mean + shift, low, high, spread, total + count * shift])
            found[np.isnan(low), j] = [np.nan, np.nan, np.nan, np.nan, 0]
        return found

    def count(self, field: Field, slots: np.ndarray, n_slots: int) -> np.ndarray:
        of_rows = self.blocks.slots(slots[field.read(self.positions)], n_slots)
        return self.blocks.total(np.ones((self.n_rows, 1)), self.weights, of_rows)


def _level_counts(table: Table, field: Field) -> np.ndarray:
    """Like `Table.level_counts`, but a row is read once, and counts for each set that holds it."""
    counts = np.zeros(len(field.levels) + 1, np.int64)  # the last is for missing, code -1
    starts, stops = np.sort(table.starts), np.sort(table.stops)
    for positions in table.union().rows.scan():
        rows = np.r_[positions]
        n_holders = starts.searchsorted(rows, "right") - stops.searchsorted(rows, "right")
        np.add.at(counts, field.read(positions), n_holders)
    return counts[:-1]


def _numbers(table: Table, clock: Clock, positions: Positions, owners: np.ndarray) -> np.ndarray:
    """Some rows' numbers, dates and time, each row as the set in `owners` sees it."""
    cells = clock.look_back(table.read(positions), owners)
    ages = [clock.ages(table, positions, owners)[:, None]] if table.time else []
    return np.concatenate([cells.numbers, cells.times, *ages], axis=1, dtype=np.float64)
