"""Refusing values that no model can read."""

import numpy as np

from sksets._data.store.field import take_rows
from sksets._data.store.store import Store
from sksets._data.store.table import Table, rows_per_chunk


def check_values(store: Store) -> Store:
    """Refuse infinities, and the codes without a level that a damaged folder can hold."""
    for table in map(store.each_row_once, store.all_tables):
        for field in table.fields_of("category") if store.folder else ():
            chunks = (field.read(positions) for positions in table.scan())
            if any(codes.min() < -1 or codes.max() >= len(field.levels) for codes in chunks):
                raise ValueError(
                    f"The saved sets are damaged: column {field.name!r} holds an unknown "
                    "category. Save them again."
                )
        floats = {id(f.matrix): f.matrix for f in table.fields if f.matrix.dtype.kind == "f"}
        for matrix in floats.values():
            _check_finite(store, table, matrix)
    return store


def _check_finite(store: Store, table: Table, matrix: np.ndarray) -> None:
    """A whole matrix is the quickest to look at, though some of its columns may be deselected."""
    for chunk in table.chunks(rows_per_chunk(matrix.shape[1])):
        is_infinite = np.isinf(take_rows(matrix, chunk.positions))
        for field in table.fields if is_infinite.any() else ():
            rows = is_infinite[:, field.slot : field.slot + field.width].any(1)
            if field.matrix is matrix and rows.any():
                raise ValueError(
                    f"Set {store.name_set(chunk.owners[rows.argmax()])} contains infinity in "
                    f"column {field.name!r}. Replace it with a finite number, or NaN for a missing "
                    "value."
                )
