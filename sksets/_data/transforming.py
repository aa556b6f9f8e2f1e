"""Taking the elements out as one table, and putting a transformed table back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from sksets._data.checks.values import check_values
from sksets._data.readers.arrays import check_sparse, to_array
from sksets._data.readers.columns import read_matrix
from sksets._data.readers.frames import check_distinct, is_frame, open_frame
from sksets._data.readers.lists import read_named
from sksets._data.store.field import pack, to_pandas
from sksets._data.store.store import Store
from sksets._data.store.table import Table


def rows_to_transform(store: Store, position: int) -> tuple[Table, np.ndarray]:
    """The rows of one table, and the set that each of its runs belongs to.

    A row that several sets share comes once, for the earliest.
    """
    if not store.shares_rows:
        return store.tables[position], np.arange(len(store))
    return store.tables[position].union()[:2]


def element_table(table: Table, named: bool) -> np.ndarray | pd.DataFrame:
    """Return a copy of the columns: an array for unnamed numbers, else a data frame."""
    if not named and all(field.kind == "number" for field in table.fields):
        return np.array(table.read().numbers)
    positions = table.positions()
    frame = pd.DataFrame({field.name: to_pandas(field, positions) for field in table.fields})
    # Plain values, because a categorical's dtype would differ from one call to the next.
    return frame.astype({field.name: object for field in table.fields_of("category")})


def with_ids(values: np.ndarray, store: Store, transformer: Any, config: dict[str, Any]) -> Any:
    """A row per set, indexed by the ids if pandas output was asked for.

    scikit-learn then names the columns, and keeps the index. `config` is its global one.
    """
    own = getattr(transformer, "_sklearn_output_config", {})
    is_pandas = own.get("transform", config["transform_output"]) == "pandas"
    return pd.DataFrame(values, index=store.ids) if is_pandas and store.has_ids else values


def densify(table: Any) -> Any:
    check_sparse([table])
    return table.toarray() if issparse(table) else table


def with_elements(store: Store, position: int, output: Any, names: list[str] | None) -> Store:
    """Return the same sets with `output` for the columns of one table, followed by the others."""
    old = store.tables[position]
    bare = replace(
        old, fields=(), labels=pd.RangeIndex(old.n_rows) if old.labels is None else old.labels
    )
    tables = [bare if table is old else table for table in store.all_tables]
    others = [f.name for t, f in store.columns if t is not old or f is old.time]
    store = replace(store.with_tables(tables), names=tuple(others)).compact()
    new = store.tables[position]
    if len(output) != new.n_rows:
        raise ValueError(
            f"The transformer returned {len(output)} rows for {new.n_rows} elements. It must "
            "return one row for each element."
        )
    if is_frame(output):
        fields = pack(read_named(open_frame(output))[0])
    else:
        array = to_array(output)
        fields = read_matrix(array[:, None] if array.ndim == 1 else array)

    columns = [(new, field) for field in fields] + store.columns
    given = [*(names or ()), *store.names]
    named = names is not None and len(given) == len(columns)
    if not named:
        given = [f"x{j}" for j in range(len(columns))]
    check_distinct(given)
    renamed = [(t, f._replace(name=name)) for (t, f), name in zip(columns, given, strict=True)]
    # The transformer got plain values, and what was declared a category stays one.
    declared = {f.name for f in old.fields if f.source == "categorical"}
    renamed = [
        (t, f._replace(source="categorical") if f.name in declared and f.holds_text else f)
        for t, f in renamed
    ]
    return check_values(replace(store.with_columns(renamed), named=named))
