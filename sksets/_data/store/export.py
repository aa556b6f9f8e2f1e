"""From a store back to data frames and arrays."""

from itertools import pairwise

import numpy as np
import pandas as pd

from sksets._data.store.field import object_array, to_pandas
from sksets._data.store.store import Store
from sksets._data.store.table import Table, offsets_of


def table_frame(table: Table) -> pd.DataFrame:
    """The rows of one table, set after set, under their labels."""
    positions = table.positions()
    columns = {field.name: to_pandas(field, positions) for field in table.fields}
    return pd.DataFrame(columns, index=table.row_labels())


def long_frame(store: Store) -> pd.DataFrame:
    """A row per element, with the set-level features repeated."""
    (table,) = store.tables
    positions, owners = table.positions(), store.features.starts.repeat(store.sizes)
    columns = {
        field.name: to_pandas(field, owners if owner is store.features else positions)
        for owner, field in store.columns
    }
    return pd.DataFrame(columns, index=table.row_labels())


def keyed_frame(store: Store) -> pd.DataFrame:
    """The long frame, after the columns of the key."""
    frame, ids = long_frame(store), store.ids.repeat(store.sizes)
    for position, name in enumerate(ids.names):
        name = "set" if name is None else name
        while name in frame.columns:
            name = f"{name}_"
        frame.insert(position, name, ids.get_level_values(position).array)
    return frame


def object_matrix(store: Store) -> np.ndarray:
    """(n_sets, n_columns) cells: a 1-D array per set, or a scalar for a set-level feature."""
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
