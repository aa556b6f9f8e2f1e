"""What a model would see of some sets, as plain Python values to compare."""

import numpy as np
import pandas as pd

from sksets import _data, group_sets
from sksets._data import as_set_array, read_sets
from tests.strategies import COLUMN_TYPES, make_tables


def contents(sets, *, ordered=True):
    """Return, for each set, its rows and its set-level row. None is missing."""
    store = read_sets(sets)
    found = []
    for position, feature in enumerate(_rows(store.features.read())):
        rows = [row for table in store.take([position]).tables for row in _rows(table.read())]
        found.append((rows if ordered else sorted(rows, key=repr), feature))
    return found


def elements(sets):
    return [rows for rows, _ in contents(sets)]


def sets_of(values, name="c", size=4):
    """Sets of one column."""
    return group_sets(pd.DataFrame({"k": np.arange(len(values)) // size, name: values}), "k")


def fit(X, allow=(), **options):
    with _data.allowing(allow):
        store, schema = _data.read_for_fit(X, owner="Model", **options)
    return as_set_array(store), schema


def read_for_predict(X, schema, owner="Model", allow=()):
    with _data.allowing(allow):
        return as_set_array(_data.read_for_predict(X, schema, owner=owner))


def predict(X, fitted_on, **options):
    return read_for_predict(X, fit(fitted_on, **options)[1])


def fingerprints(sets):
    return _data.fingerprints(read_sets(sets))


def permute_column(sets, position, rng):
    return as_set_array(_data.permute_column(read_sets(sets), position, rng))


def check_target_alignment(sets, y, name="y"):
    _data.check_target_alignment(read_sets(sets), y, name)


def table_of(sets):
    (table,) = read_sets(sets).tables
    return table


def every_type(seed=0):
    """Tables with each type of column at both levels, and an empty set."""
    return make_tables(COLUMN_TYPES, COLUMN_TYPES, [3, 0, 1, 5, 2, 4], text_keys=True, seed=seed)


def _rows(cells):
    numbers = np.hstack([cells.numbers, cells.times, cells.clock]).tolist()
    return [
        [None if value != value else value for value in row]
        + [
            None if code < 0 else known[code]
            for code, known in zip(codes, cells.levels, strict=True)
        ]
        for row, codes in zip(numbers, cells.codes, strict=True)
    ]
