"""Figures by which a person would sum up one column of a set, such as its mean or its last age."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from sksets._data.store.ages import Clock, on_one_scale, span
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table
from sksets._data.store.words import split_words

_SAMPLED_SETS, _SAMPLED_CELLS = 1024, 2**19  # of the training sets, for what is typical
_MAX_COLUMNS = 256  # whose typical figures a model stores. The others go by its reference sets
_MAX_LEVELS = 200  # likewise


def figures_of(store: Store, table: Table, field: Field) -> dict[str, np.ndarray]:
    """By name, the plainest first: a number per set, or NaN. Times and dates are in seconds."""
    owners = table.owners()
    values = _numbers(store, table, field, owners)

    def per_set(how: str, values: np.ndarray = values) -> np.ndarray:
        found = np.full(len(store), np.nan)
        by_set = pd.Series(values).groupby(owners).agg(how)
        found[by_set.index] = by_set.to_numpy()
        return found

    if field is table.time:
        return {"latest": per_set("min"), "mean": per_set("mean"), "earliest": per_set("max")}
    missing = {"missing": per_set("mean", 1.0 * np.isnan(values))}
    if table is store.features or store.flat:
        return {"value": per_set("first")} | missing
    figures = {"mean": per_set("mean")}
    if table.time is not None:
        figures["last"] = per_set("last")
    if field.source != "boolean":
        figures |= {"highest": per_set("max"), "lowest": per_set("min"), "spread": per_set("std")}
    return figures | missing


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
    held = [set(split_words(level)) if of_words else {level} for level in field.levels[used]]
    levels = sorted(set().union(*held))
    places = {level: place for place, level in enumerate(levels)}
    columns = [places[level] for own in held for level in own]
    offsets = np.cumsum([0, *map(len, held)])
    holds = csr_matrix((np.ones(len(columns)), columns, offsets), (len(used), len(levels)))
    return levels, by_cell @ holds


def mean_vectors(table: Table, field: Field) -> np.ndarray:
    """(n_sets, width), where a missing component counts as zero."""
    owners = table.owners()
    rows = np.arange(len(owners))
    means = csr_matrix((1 / table.sizes[owners], (owners, rows)), (len(table.sizes), len(rows)))
    return means @ np.nan_to_num(field.read(table.positions()).astype(np.float32, copy=False))


def typical_figures(store: Store) -> dict[str, dict[str, float]]:
    """By column: the median of each figure over the first sets, or the mean share of each level."""
    sample = next(store.batches(_SAMPLED_CELLS // max(store.width, 1), _SAMPLED_SETS))
    found = {}
    for table, field in sample.columns[:_MAX_COLUMNS]:
        if field.kind == "category":
            levels, shares = level_shares(table, field, field.is_text)
            means = np.ravel(shares.sum(0)) / max(np.count_nonzero(table.sizes), 1)
            commonest = np.argsort(-means, kind="stable")[:_MAX_LEVELS]
            found[field.name] = {levels[j]: float(means[j]) for j in commonest}
        elif field.kind != "vector":
            found[field.name] = pd.DataFrame(figures_of(sample, table, field)).median().to_dict()
    return found
