"""The one conversion of any array-like to a plain array, for sets, targets, weights and keys."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sksets._data.checks.limits import MAX_DENSIFIED_CELLS, check_column_count
from sksets._data.store.field import object_array


def check_sparse(values: Iterable[Any]) -> None:
    """Refuse the sparse matrices among some values, if they would be too large once dense."""
    shapes = [value.shape for value in values if issparse(value)]
    check_column_count(max((shape[-1] for shape in shapes), default=0))
    if (cells := sum(map(math.prod, shapes))) > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"The sparse sets hold {cells:,} cells once dense, and the limit is "
            f"{MAX_DENSIFIED_CELLS:,}. Reduce the columns first, for example with TruncatedSVD."
        )


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach") and hasattr(value, "is_floating_point")


def to_array(value: Any, name: str = "An input") -> np.ndarray:
    """In this machine's byte order, on the host, and with masked values as missing ones."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = value if "strided" in str(value.layout) else value.to_dense()
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).numpy()
    if isinstance(value, np.ma.MaskedArray):
        return _unmasked(value)
    try:
        return native(np.asarray(value))
    except (TypeError, ValueError, RuntimeError) as error:
        fix = f"Convert it to a table, or to a list of arrays. numpy says: {error}"
        raise unreadable(value, name, fix) from None


def native(values: Any) -> Any:
    """An array, a Series or an Index. Files from instruments often have the other byte order."""
    dtype = values.dtype
    is_swapped = isinstance(dtype, np.dtype) and not dtype.isnative
    return values.astype(dtype.newbyteorder("=")) if is_swapped else values


def as_objects(array: np.ndarray) -> np.ndarray:
    # astype(object) would turn nanosecond times into integers, and float32 into float.
    return object_array(list(array.ravel())).reshape(array.shape)


def first_cell(value: Any) -> tuple[Any, int]:
    """Also how deep in lists and arrays it lies. A list may hold itself, so the search gives up."""
    nesting = 0
    while isinstance(value, list | tuple) and nesting < 4:  # past any accepted depth
        nesting += 1
        value = value[0] if value else None
    return value, nesting + len(getattr(value, "shape", ()))


def depth(value: Any) -> int:
    return first_cell(value)[1]


def unreadable(value: Any, name: str, fix: str) -> TypeError:
    if isinstance(value, str | os.PathLike):
        fix = (
            "If it names a file, read that first, for example with pandas.read_csv, "
            "pandas.read_parquet or polars.scan_parquet. SetArray.load opens saved sets."
        )
    problem = "cannot be read as sets" if name == "X" else "cannot be read"
    return TypeError(f"{name} is of type {type(value).__name__!r}, which {problem}. {fix}")


def _unmasked(masked: np.ma.MaskedArray) -> np.ndarray:
    if masked.dtype.names:
        parts = {name: _unmasked(masked[name]) for name in masked.dtype.names}
        layout = [(name, part.dtype, part.shape[masked.ndim :]) for name, part in parts.items()]
        records = np.empty(masked.shape, layout)
        for name, part in parts.items():
            records[name] = part
        return records
    values = native(np.asarray(masked.data))
    if not np.ma.is_masked(masked):
        return values
    if values.dtype.kind == "f":
        return native(masked.filled(np.nan))
    return np.where(masked.mask, np.array(None), as_objects(values))
