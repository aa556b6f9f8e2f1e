"""From a store back to data frames, arrays and text."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.store.field import object_array, to_pandas
from sksets._data.store.store import ELEMENTS, Store
from sksets._data.store.table import Table, offsets_of

_SHOWN_CHARACTERS = 30

OUR_INSPECTION = (
    "scikit-learn's permutation_importance and partial_dependence need a flat table. For sets, use "
    "sksets.inspection.feature_importance and sksets.inspection.explain."
)


def table_frame(table: Table) -> pd.DataFrame:
    """The rows of one table, set after set, under their labels."""
    positions = table.positions()
    columns = {field.name: to_pandas(field, positions) for field in table.fields}
    return pd.DataFrame(columns, index=table.row_labels())


def long_frame(store: Store) -> pd.DataFrame:
    """A row per element, with the set-level features repeated.

    Named tables are stacked within each set, and a column ``table`` says which a row is from.
    """
    owners = np.concatenate([table.owners() for table in store.tables])
    lengths = [int(table.sizes.sum()) for table in store.tables]
    first_rows = dict(zip(store.table_names, offsets_of(lengths).tolist(), strict=False))
    columns = {}
    for table, field in store.columns:
        if table is store.features:
            columns[field.name] = to_pandas(field, table.starts[owners])
            continue
        values = to_pandas(field, table.positions())
        if len(values) < len(owners):  # it is missing in the rows of the other tables
            rows = first_rows[table.name] + np.arange(len(values))
            values = pd.Series(values, rows).reindex(range(len(owners))).array
        columns[field.name] = values
    labels = [table.row_labels() for table in store.tables]
    first, *others = [own for own in labels if len(own)] or labels[:1]
    frame = pd.DataFrame(columns, index=first.append(others) if others else first)
    if store.table_names == (ELEMENTS,):
        return frame
    tables = np.arange(len(lengths)).repeat(lengths)
    _insert(frame, 0, "table", pd.Categorical.from_codes(tables, store.table_names))
    return frame.iloc[owners.argsort(kind="stable")]


def keyed_frame(store: Store) -> pd.DataFrame:
    """The long frame, after the columns of the key."""
    frame, ids = long_frame(store), store.ids.repeat(store.sizes)
    for position, name in enumerate(ids.names):
        values = ids.get_level_values(position).array
        _insert(frame, position, "set" if name is None else name, values)
    return frame


def _insert(frame: pd.DataFrame, position: int, name: Any, values: Any) -> None:
    while name in frame.columns:
        name = f"{name}_"
    frame.insert(position, name, values)


def object_matrix(store: Store) -> np.ndarray:
    """(n_sets, n_columns) cells: a 1-D array per set, or a scalar for a set-level feature."""
    if store.is_history or len(store.tables) > 1:
        raise ValueError(
            "Sets with several tables or with times cannot become a numpy array, which would lose "
            "their tables and cutoffs. Pass the SetArray itself, or use X.to_frame(). In place of "
            f"bagging, raise the estimator's n_estimators. {OUR_INSPECTION}"
        )
    cells = np.empty((len(store), len(store.names)), dtype=object)
    rows = {t.name: (t.positions(), offsets_of(t.sizes).tolist()) for t in store.all_tables}
    for j, (table, field) in enumerate(store.columns):
        positions, offsets = rows[table.name]
        values = np.asarray(to_pandas(field, positions))
        if table is store.features or store.flat:
            cells[:, j] = object_array(list(values))
        else:
            values = values.view()
            values.flags.writeable = False
            cells[:, j] = object_array([values[a:b] for a, b in pairwise(offsets)])
    return cells


def show_value(value: Any, digits: int = 4) -> str:
    """One cell, short enough for a label or a message."""
    if np.ndim(value):
        return f"[{', '.join(map(show_value, np.ravel(value)[:2]))}, …]"
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        is_whole = 10 ** (digits - 1) <= abs(float(value)) < 1e9
        return f"{value:.0f}" if is_whole else f"{value:.{digits}g}"
    if isinstance(value, pd.Timestamp | np.datetime64):
        return pd.Timestamp(value).isoformat(" ", "minutes")[:16].removesuffix(" 00:00")
    if isinstance(value, pd.Timedelta | np.timedelta64):
        return show_seconds(pd.Timedelta(value).total_seconds())
    text = " ".join(str(value).split())
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def show_seconds(seconds: float) -> str:
    """A length of time in its largest fitting unit, such as "12 days"."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= length:
            count = round(seconds / length)
            return f"{count} {unit}{'s' * (abs(count) != 1)}"
    return f"{seconds:.3g} second{'' if seconds == 1 else 's'}"
