"""Taking the elements out as one table, and putting a transformed table back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_column_count, check_densified_size
from sksets._data.checks.values import check_values
from sksets._data.readers.columns import read_matrix
from sksets._data.readers.frames import check_distinct, is_frame, open_frame
from sksets._data.readers.lists import is_sparse, read_named
from sksets._data.store.export import table_frame
from sksets._data.store.field import pack
from sksets._data.store.store import Store
from sksets._data.store.table import Table


def element_table(store: Store) -> np.ndarray | pd.DataFrame:
    """Return a copy of the element columns: an array for unnamed numbers, else a data frame."""
    (table,) = store.tables
    if not store.named and all(field.kind == "number" for field in table.fields):
        return np.array(table.read().numbers)
    frame = table_frame(table).reset_index(drop=True)
    # Plain values, because a categorical's dtype would differ from one call to the next.
    return frame.astype({field.name: object for field in table.fields if field.kind == "category"})


def densify(table: Any) -> Any:
    if not is_sparse(table):
        return table
    check_column_count(table.shape[1])
    check_densified_size(table.shape[0] * table.shape[1])
    return table.toarray()


def with_elements(store: Store, table: Any, names: list[str] | None) -> Store:
    """Return the same sets with other element columns, followed by the set-level features."""
    total = int(store.sizes.sum())
    if len(table) != total:
        raise ValueError(
            f"The transformer returned {len(table)} rows for {total} elements. It must return "
            "one row for each element."
        )
    if is_frame(table):
        fields = pack(read_named(open_frame(table))[0])
    else:
        array = np.asarray(table)
        fields = read_matrix(array[:, None] if array.ndim == 1 else array)
    (old,), features = store.tables, store.features.compact()
    new = Table.from_sizes(old.name, fields, old.sizes, old.row_labels())
    columns = [(owner, field) for owner in (new, features) for field in owner.fields]

    given = [*(names or ()), *(field.name for field in features.fields)]
    named = names is not None and len(given) == len(columns)
    if not named:
        given = [f"x{j}" for j in range(len(columns))]
    check_distinct(given)
    renamed = [(t, f._replace(name=name)) for (t, f), name in zip(columns, given, strict=True)]
    store = store.with_tables([new, features]).with_columns(renamed)
    return check_values(replace(store, named=named, folder=None))
