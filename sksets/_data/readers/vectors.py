"""Reading a column of a long table, whose cells may be vectors such as embeddings."""

from typing import Any

import numpy as np

from sksets._data.checks.limits import check_column_count, too_deep
from sksets._data.readers.arrays import depth, to_array
from sksets._data.readers.columns import read_column, read_feature, with_gaps
from sksets._data.readers.frames import first_object, flatten_lists, to_series
from sksets._data.store.field import Field, missing_field


def read_any_column(column: Any, name: str) -> Field:
    """Convert a column of any library. A null or empty list is a missing vector."""
    lists = flatten_lists(column, name)
    if lists is not None:
        if list(lists.columns) != [name]:  # lists of structs
            raise too_deep(f"Column {name!r}")
        return _vectors(name, lists.sizes, lists.columns[name])
    series = to_series(column)
    if not depth(first_object(series)):
        return read_feature(series, name)
    present = series.notna().to_numpy()
    try:
        vectors = [to_array(cell) for cell in series.to_numpy()[present]]
    except TypeError:  # a list of numbers and lists
        raise too_deep(f"Column {name!r}") from None
    if any(vector.ndim > 1 for vector in vectors):
        raise too_deep(f"Column {name!r}")
    sizes = np.zeros(len(series), np.int64)
    sizes[present] = [vector.size for vector in vectors]
    filled = [vector.ravel() for vector in vectors if vector.size]
    return _vectors(name, sizes, np.concatenate(filled) if filled else np.empty(0))


def _vectors(name: str, sizes: np.ndarray, flat: Any) -> Field:
    present = sizes > 0
    if not present.any():
        return missing_field(name, "number", len(sizes))
    field, width = read_column(flat, name), int(sizes[present.argmax()])
    if field.kind != "number":
        raise too_deep(f"Column {name!r}")
    uneven = present & (sizes != width)
    if uneven.any():
        raise ValueError(
            f"Column {name!r} has a list of {sizes[uneven.argmax()]} numbers in row "
            f"{uneven.argmax()}, but of {width} in row {present.argmax()}. Vectors need one "
            "length. If the lists are nested sets, give each value a row of its own, with explode."
        )
    check_column_count(width)
    matrix = field.read().reshape(-1, width)
    matrix = matrix.astype(np.promote_types(matrix.dtype, np.float16), copy=False)
    return with_gaps(Field(name, "vector", matrix), present)
