"""What a model would see of some sets, as plain Python values to compare."""

import numpy as np

from sksets._data import read_for_fit, read_for_predict
from tests.strategies import COLUMN_TYPES, make_tables


def contents(sets, *, ordered=True):
    """Return, for each set, its rows and its set-level row. None is missing."""
    found = []
    features = _rows(sets._set_cells(), sets._levels(True))
    for start, size, feature in zip(sets._starts, sets.sizes, features, strict=True):
        rows = _rows(sets._element_cells(np.arange(start, start + size)), sets._levels(False))
        found.append((rows if ordered else sorted(rows, key=repr), feature))
    return found


def elements(sets):
    return [rows for rows, _ in contents(sets)]


def fit(X, **options):
    return read_for_fit(X, owner="Model", **options)


def predict(X, fitted_on, **options):
    return read_for_predict(X, fit(fitted_on, **options)[1], owner="Model")


def every_type(seed=0):
    """Tables with each type of column at both levels, and an empty set."""
    return make_tables(COLUMN_TYPES, COLUMN_TYPES, [3, 0, 1, 5, 2, 4], text_keys=True, seed=seed)


def _rows(cells, levels):
    numbers = np.hstack([cells.numbers, cells.times, cells.clock]).tolist()
    return [
        [None if value != value else value for value in row]
        + [None if code < 0 else known[code] for code, known in zip(codes, levels, strict=True)]
        for row, codes in zip(numbers, cells.codes, strict=True)
    ]
