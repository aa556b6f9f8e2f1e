"""Refusing values that no model can read."""

import numpy as np

from sksets._data.store.field import Field, take_rows
from sksets._data.store.store import Store
from sksets._data.store.table import Chunk, Table, rows_per_chunk


def check_values(store: Store) -> Store:
    """Refuse infinities, and the codes without a level that a damaged folder can hold."""
    for table in store.all_tables:
        table = table if store.cutoffs is None else table.disjoint()
        for field in table.fields_of("category") if store.folder else ():
            _check_codes(table, field)
        floats = {id(f.matrix): f.matrix for f in table.fields if f.matrix.dtype.kind == "f"}
        for matrix in floats.values():
            for chunk in table.chunks(rows_per_chunk(matrix.shape[1])):
                if np.isinf(take_rows(matrix, chunk.positions)).any():
                    _refuse_infinity(store, [f for f in table.fields if f.matrix is matrix], chunk)
    return store


def _check_codes(table: Table, field: Field) -> None:
    for positions in table.scan():
        codes = field.read(positions)
        if codes.min() < -1 or codes.max() >= len(field.levels):
            raise ValueError(
                f"The saved sets are damaged: column {field.name!r} holds an unknown "
                "category. Save them again."
            )


def _refuse_infinity(store: Store, fields: list[Field], chunk: Chunk) -> None:
    # The infinity may be in a column of the matrix that is no longer selected.
    for field in fields:
        found = np.flatnonzero(
            np.isinf(field.matrix[chunk.positions, field.slot : field.slot + field.width]).any(1)
        )
        if len(found):
            owner = int(chunk.owners[found[0]])
            raise ValueError(
                f"Set {store.name_set(owner)} contains infinity in column {field.name!r}. "
                "Replace it with a finite number, or NaN for a missing value."
            )
