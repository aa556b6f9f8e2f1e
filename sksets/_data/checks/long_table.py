"""Refusing a long table that was passed as a flat X, in which each row would be a set.

Its key gives it away: the target never varies within one value of it. That is also true of a
category that decides the class. But a category has few values, with many rows each.
"""

import re

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.warning import ENOUGH, SAMPLED_ROWS, warn_of_data
from sksets._data.readers.inputs import ONE_SET_OR_LONG_TABLE
from sksets._data.store.field import Field
from sksets._data.store.hashing import row_hashes
from sksets._data.store.store import Store

LONG_TABLE = f"Each row of a flat X is read as a set of one element. {ONE_SET_OR_LONG_TABLE}"

_KEY_NAME = re.compile(r"(.*[_ .-])?(?i:id|key)|.*[a-z]I[dD]")
_OWNER_NAME = re.compile(r"(?i)(customer|client|user|account|patient|subject|person|session|bag)s?")
_MIN_KEYS = 10  # in a column that is named like a key
_MIN_UNLIKE = 10  # repeats that chance would give another target. It gives none once in 20,000
_MAX_CATEGORIES = 60  # there are fewer states, weeks or departments
_MAX_SMALL_SET = 8  # rows on average. A category has more


def check_long_table(store: Store, y: np.ndarray | None) -> None:
    """With no `y`, a key is known only by its name, and by having its rows together."""
    if not store.flat or is_allowed("long_table"):
        return
    table = store.tables[0].take(slice(SAMPLED_ROWS))
    columns = [f.holding(f.read(table.positions())) for f in table.fields_of("category", "number")]
    if store.ids.name is not None:  # the key may be pandas' index
        codes = pd.factorize(table.row_labels())[0]
        columns.append(Field(str(store.ids.name), "category", codes[:, None]))
    # Copies of a row, as from resampling, share their target whatever the column.
    rows = np.flatnonzero(~pd.Index(row_hashes(table)).duplicated())
    targets = None if y is None else _ranks(y[rows])

    for column in (column for column in columns if not (column.read() % 1 > 0).any()):
        message = f"Column {column.name!r} looks like the key of a long table. {LONG_TABLE}"
        is_plain = bool(_KEY_NAME.fullmatch(column.name)) and _is_in_runs(column.read())
        if is_plain if targets is None else _decides(column, rows, targets):
            refuse("long_table", message)
        if is_plain:  # but each row has a target of its own, which is then rightly learned
            warn_of_data(message)


def _ranks(y: np.ndarray) -> np.ndarray:
    """A number for each distinct target, in ascending order."""
    frame = pd.DataFrame(y.astype(str) if y.dtype == object else y)
    return frame.groupby(list(frame.columns), dropna=False).ngroup().to_numpy()


def _is_in_runs(values: np.ndarray) -> bool:
    """Whether the values repeat, each in one run of rows."""
    n_runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(1 < n_runs <= len(values) / 2 and n_runs == len(pd.unique(values)))


def _decides(column: Field, rows: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the column has the looks of a key, and each of its values has one target."""
    keys, firsts, places = np.unique(column.read(rows), return_index=True, return_inverse=True)
    is_named = bool(_KEY_NAME.fullmatch(column.name) or _OWNER_NAME.fullmatch(column.name))
    is_fine = len(keys) > _MAX_CATEGORIES or len(rows) <= _MAX_SMALL_SET * len(keys)
    looks_so = is_named or (len(keys) >= ENOUGH and (is_fine or _is_in_runs(places)))
    if not looks_so or len(keys) < _MIN_KEYS or (targets != targets[firsts][places]).any():
        return False
    # If the column said nothing, this share of its repeats would have another target.
    unlike = 1 - ((np.bincount(targets) / len(targets)) ** 2).sum()
    # Along a number that predicts the target, that seldom turns. Along a key, it does all the time.
    changes = np.sign(np.diff(targets[firsts]))
    is_smooth = np.count_nonzero(np.diff(changes[changes != 0])) <= unlike * len(keys) / 3
    is_measure = column.kind == "number" and is_smooth and not is_named
    return unlike * (len(rows) - len(keys)) >= _MIN_UNLIKE and not is_measure
