"""Taking the elements out as one table, and putting a transformed table back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data._columns import read_block
from sksets._data._field import pack
from sksets._data._frames import check_distinct, is_frame, open_frame
from sksets._data._limits import check_column_count, check_densified_size
from sksets._data._lists import is_sparse, read_named
from sksets._data._set_array import SetArray
from sksets._data._store import offsets_of


def element_table(sets: SetArray) -> np.ndarray | pd.DataFrame:
    """Return a copy of the element columns: an array for unnamed numbers, else a data frame."""
    store = sets._store
    fields = store.level(False)
    if not store.named and all(field.kind == "number" for field in fields):
        return np.array(sets._element_cells(store.element_positions()).numbers)
    frame = sets._frame(fields).reset_index(drop=True)
    # Plain values, because a categorical's dtype would differ from one call to the next.
    return frame.astype({field.name: object for field in fields if field.kind == "category"})


def densify(table: Any) -> Any:
    if not is_sparse(table):
        return table
    check_column_count(table.shape[1])
    check_densified_size(table.shape[0] * table.shape[1])
    return table.toarray()


def with_elements(sets: SetArray, table: Any, names: list[str] | None) -> SetArray:
    """Return the same sets with other element columns, followed by the set-level features."""
    store = sets._store
    total = int(sets.sizes.sum())
    if len(table) != total:
        raise ValueError(
            f"The transformer returned {len(table)} rows for {total} elements. It must return "
            "one row for each element."
        )
    if is_frame(table):
        fields = pack(read_named(open_frame(table))[0])
    else:
        array = np.asarray(table)
        fields = read_block(array[:, None] if array.ndim == 1 else array)
    fields += [field.holding(field.read(store.set_positions)) for field in store.level(True)]

    given = [*(names or ()), *(field.name for field in store.level(True))]
    named = names is not None and len(given) == len(fields)
    if not named:
        given = [f"x{j}" for j in range(len(fields))]
    check_distinct(given)

    origin = store.origin
    if origin is None and store.rows is not None:
        origin = pd.RangeIndex(store.offsets[-1])
    store = replace(
        store,
        fields=tuple(field._replace(name=name) for field, name in zip(fields, given, strict=True)),
        offsets=offsets_of(sets.sizes),
        named=named,
        ids=None if store.ids is None else sets.ids,
        origin=None if origin is None else origin[store.element_positions()],
        mapping=None,
        rows=None,
    )
    return SetArray._wrap(store.check_values())
