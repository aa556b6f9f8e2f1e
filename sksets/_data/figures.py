"""Figures by which a person would sum up one column of a set, such as its mean or its last age."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from sksets._data.store.ages import Clock, on_one_scale, span
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import SAMPLED_CELLS, Table
from sksets._data.store.words import bags_of, split_words

_SAMPLED_SETS = 1024  # of the training sets, for what is typical
_MAX_COLUMNS = 256  # whose typical figures a model stores. The others go by its reference sets
_MAX_LEVELS = 200  # likewise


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
    held = [split_words(level) if of_words else [level] for level in field.levels[used]]
    levels, holds = bags_of(held)
    return levels, by_cell @ holds


def mean_vectors(table: Table, field: Field) -> np.ndarray:
    """(n_sets, width), where a missing component counts as zero."""
    vectors = np.nan_to_num(field.read(table.positions()).astype(np.float32, copy=False))
    means = pd.DataFrame(vectors).groupby(table.owners()).mean()
    return means.reindex(range(len(table.sizes)), fill_value=0).to_numpy(float)


def typical_by_column(store: Store) -> dict[str, dict[str, float]]:
    """The `typical_figures` that a model stores. They come from the first sets."""
    sample = next(store.take(slice(_SAMPLED_SETS)).batches(SAMPLED_CELLS // max(store.width, 1)))
    return {
        field.name: typical_figures(sample, table, field)
        for table, field in sample.columns[:_MAX_COLUMNS]
        if field.kind != "vector"
    }


def typical_figures(store: Store, table: Table, field: Field) -> dict[str, float]:
    """The median of each figure over the sets, or the mean share of each level."""
    if field.kind != "category":
        return figures_of(store, table, field).median().to_dict()
    levels, shares = level_shares(table, field, field.is_text)
    means = np.ravel(shares.sum(0)) / max(np.count_nonzero(table.sizes), 1)
    return {levels[j]: float(means[j]) for j in np.argsort(-means, kind="stable")[:_MAX_LEVELS]}
