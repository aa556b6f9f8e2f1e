"""Figures by which a person would sum up one column of a set, such as its mean or its last age."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from sksets._data.shared_values import is_lone, typical_value
from sksets._data.store.ages import Clock, on_one_scale, span
from sksets._data.store.field import Field
from sksets._data.store.mixing import sampled_table
from sksets._data.store.store import Store
from sksets._data.store.table import SAMPLED_CELLS, Table
from sksets._data.store.words import bags_of, split_words

UNNAMED = "(unnamed level)"  # in a made-up set, it starts the levels that only one key had
# Of the training sets, for what is typical. The most give a share to about a hundredth.
_MIN_SETS, _MAX_SETS = 16, 2**12
_MAX_ROWS = 2**16  # of a set in one table. A sample of so many has nearly the same figures
_MAX_COLUMNS = 256  # whose medians a model stores. The others go by its reference sets


def figures_of(store: Store, table: Table, field: Field) -> pd.DataFrame:
    """A row per set and a column per figure, the plainest first. Times and dates are in seconds."""
    owners = table.owners()
    by_set = pd.Series(_numbers(store, table, field, owners)).groupby(owners)
    if field is table.time:
        figures = {"latest": by_set.min(), "mean": by_set.mean(), "earliest": by_set.max()}
    elif table is store.features or store.flat:
        figures = {"value": by_set.first()}
    else:
        figures = {"mean": by_set.mean()}
        if table.time is not None:
            figures["last"] = by_set.last()
        if field.source != "boolean":
            figures |= {"highest": by_set.max(), "lowest": by_set.min(), "spread": by_set.std()}
    if field is not table.time:
        figures["missing"] = (by_set.size() - by_set.count()) / by_set.size()
    return pd.DataFrame(figures).reindex(range(len(store)))  # NaN for a set with no rows


def is_read_as_age(store: Store, field: Field) -> bool:
    return field.kind == "datetime" and Clock(store).has_dates


def _numbers(store: Store, table: Table, field: Field, owners: np.ndarray) -> np.ndarray:
    """As a model reads them. In a history, another date counts from its row, or the cutoff."""
    values = field.read(table.positions())
    if field.kind == "category":  # whose only figure is the share that is missing
        return np.where(values < 0, np.nan, 0)
    if field is not table.time and not is_read_as_age(store, field):
        return on_one_scale(values) if field.kind == "datetime" else values.astype(float)
    if field is table.time or table.time is None:
        return span(values, Clock(store).now[owners])
    return span(table.time.read(table.positions()), values)


def level_shares(table: Table, field: Field, of_words: bool) -> tuple[list[str], csr_matrix]:
    """The levels, or the words, in order. And for each set, the share of its rows that has each."""
    owners = table.owners()
    codes = field.read(table.positions())
    owners, codes = owners[codes >= 0], codes[codes >= 0]
    used, cells = np.unique(codes, return_inverse=True)
    by_cell = csr_matrix((1 / table.sizes[owners], (owners, cells)), (len(table.sizes), len(used)))
    # Each distinct cell is split only once, and a product of two matrices does the counting.
    held = [
        split_words(level) if of_words else [] if level.startswith(UNNAMED) else [level]
        for level in field.levels[used]
    ]
    levels, holds = bags_of(held)
    return levels, by_cell @ holds


def mean_vectors(table: Table, field: Field) -> np.ndarray:
    """(n_sets, width), where a missing component counts as zero."""
    vectors = np.nan_to_num(field.read(table.positions()).astype(np.float32, copy=False))
    means = pd.DataFrame(vectors).groupby(table.owners()).mean()
    return means.reindex(range(len(table.sizes)), fill_value=0).to_numpy(float)


def first_sets(store: Store, table: Table) -> np.ndarray:
    """Those that show what is typical of a table: the more, the fewer rows they have there.

    The sets must be in an order unrelated to their content.
    """
    n_rows = SAMPLED_CELLS // max(store.width * len(store.tables), 1)
    affordable = np.maximum(table.sizes[:_MAX_SETS], 1).cumsum().searchsorted(n_rows, "right")
    return np.arange(min(max(affordable, _MIN_SETS), len(store)))


def typical_by_column(
    store: Store, weights: np.ndarray, keys: dict[str, np.ndarray]
) -> dict[str, dict[str, float]]:
    """The `typical_figures` of the first sets. `keys` are the `table_keys`."""
    typical, names = {}, set(store.names[:_MAX_COLUMNS])
    for j, table in enumerate(store.all_tables):
        first = first_sets(store, table)
        sets = store.take(first)
        rows = sets.all_tables[j]
        rows = sampled_table(rows, _MAX_ROWS) if rows.sizes.max() > _MAX_ROWS else rows
        typical |= {
            field.name: typical_figures(sets, rows, field, weights[first], keys[table.name][first])
            for field in rows.columns
            if field.kind == "category" or (field.kind != "vector" and field.name in names)
        }
    return typical


def typical_figures(
    store: Store, table: Table, field: Field, weights: np.ndarray, keys: np.ndarray
) -> dict[str, float]:
    """Over the sets, the mean of each share and the median of each other figure.

    Of a category those are the shares of its levels or words, the commonest first. Those that only
    one key has are left out.
    """
    if field.kind == "category":
        levels, shares = level_shares(table, field, field.is_text)
        means = weights @ shares / (weights @ (table.sizes > 0) or 1)
        sets, held = shares.nonzero()
        shared = np.unique(held[~is_lone(held, keys[sets])])
        return {levels[j]: float(means[j]) for j in shared[(-means[shared]).argsort(kind="stable")]}
    figures = figures_of(store, table, field)
    return {
        name: typical_value(values, weights, keys, is_share(field, name))
        for name, values in zip(figures, figures.to_numpy(float).T, strict=True)
    }


def is_share(field: Field, figure: str) -> bool:
    """Whether a figure is a share of a set's rows."""
    return figure in ("level", "word", "missing") or (field.source, figure) == ("boolean", "mean")
