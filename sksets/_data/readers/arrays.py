"""The one conversion of any array-like to a plain array, for sets, targets, weights and keys."""

import sys
from typing import Any

import numpy as np

from sksets._data.store.field import object_array

# The methods by which other libraries' containers give something that can be read, the best first.
_WAYS_OUT = (
    "collect",
    "to_dataframe",
    "compute",
    "df",
    "toPandas",
    "to_pandas",
    "to_table",
    "read_all",
    "to_list",
    "tolist",
)
READ_THE_FILE = (
    "If it names a file, read that first, for example with pandas.read_csv, pandas.read_parquet or "
    "polars.scan_parquet. SetArray.load opens a folder of saved sets."
)


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach") and hasattr(value, "is_floating_point")


def to_array(value: Any, name: str = "X") -> np.ndarray:
    """In this machine's byte order, on the host, and with masked values as missing ones."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = value if "strided" in str(value.layout) else value.to_dense()
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).numpy()
    if isinstance(value, np.ma.MaskedArray):
        return _unmasked(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise unreadable(value, name, f"numpy says: {str(error).splitlines()[0]}") from None
    return native(array)


def native(values: Any) -> Any:
    """An array, a Series or an Index. Files from instruments often have the other byte order."""
    dtype = values.dtype
    is_swapped = isinstance(dtype, np.dtype) and not dtype.isnative
    return values.astype(dtype.newbyteorder("=")) if is_swapped else values


def as_objects(array: np.ndarray) -> np.ndarray:
    # astype(object) would turn nanosecond times into integers, and float32 into float.
    return object_array(list(array.ravel())).reshape(array.shape)


def way_out(value: Any) -> str | None:
    """Such as "Call .collect() on it first.", if its type has such a method."""
    method = next((name for name in _WAYS_OUT if hasattr(type(value), name)), None)
    return method and f"Call .{method}() on it first."


def unreadable(value: Any, name: str, otherwise: str) -> TypeError:
    kind = type(value)
    library = kind.__module__.partition(".")[0].lstrip("_")
    shown = kind.__name__ if library == "builtins" else f"{library}.{kind.__name__}"
    problem = "cannot be read as sets" if name == "X" else "cannot be read"
    return TypeError(f"{name} is of type {shown!r}, which {problem}. {way_out(value) or otherwise}")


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
        return np.where(np.ma.getmaskarray(masked), np.array(np.nan, values.dtype), values)
    return np.where(np.ma.getmaskarray(masked), np.array(None), as_objects(values))
