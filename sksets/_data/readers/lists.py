"""Reading a sequence with one item per set."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from sksets._data.checks.limits import check_column_count, too_deep
from sksets._data.readers.arrays import (
    as_objects,
    check_sparse,
    depth,
    first_cell,
    is_tensor,
    to_array,
)
from sksets._data.readers.columns import read_matrix
from sksets._data.readers.frames import (
    column_names,
    frame_labels,
    frame_signature,
    is_frame,
    is_series,
    open_frame,
    stack_frames,
    to_series,
)
from sksets._data.readers.vectors import read_any_column
from sksets._data.store.field import Field, concatenate, object_array, pack
from sksets._data.store.store import Store
from sksets._data.store.table import expand, starts_of

_ELEMENT = (list, tuple, np.ndarray, Mapping)  # a cell of such a type holds a whole element
# Libraries for time series hold each in this shape.
_TRANSPOSE = "If a set is a series of shape (channels, times), pass [s.T for s in X]."


def is_collection(value: Any) -> bool:
    """Tell whether a value can be a set, as opposed to a single cell."""
    if isinstance(value, list | tuple | set | frozenset | range):
        return True
    if hasattr(value, "shape"):
        return len(value.shape) > 0
    return hasattr(value, "__array__") or is_series(value)


def stack_lists(rows: Sequence[Any]) -> np.ndarray:
    """Convert nested lists, keeping numbers as numbers where np.array would make them text."""
    if any(isinstance(row, np.ma.MaskedArray) or is_tensor(row) for row in rows):
        rows = [to_array(row)[()] for row in rows]
    try:
        # Text is not first made an array of strings, each as wide as the longest.
        array = np.array(rows, dtype=object if isinstance(first_cell(rows)[0], str) else None)
    except ValueError:
        return object_array(rows)
    return np.array(rows, dtype=object) if array.dtype.kind in "US" else array


def read_items(items: Sequence[Any]) -> Store:
    """Read sets given as arrays, lists, tensors, sparse matrices or data frames."""
    check_sparse(item for item in items if not isinstance(item, np.ndarray))
    items = [_read_item(item, position) for position, item in enumerate(items)]
    is_arrays = all(isinstance(item, np.ndarray) for item in items)
    return _read_arrays(items) if is_arrays else _read_frames(items)


def read_named(columns: Mapping[Hashable, Any]) -> tuple[list[Field], bool]:
    """Read columns of scalars by label, and tell whether the labels are real names."""
    names, named = column_names(list(columns))
    return [read_any_column(columns[label], name) for label, name in names.items()], named


def columns_of(records: Sequence[Mapping[Hashable, Any]]) -> dict[Hashable, pd.Series]:
    """A column of objects for each label that any of the records has."""
    return {
        label: pd.Series(object_array([record.get(label) for record in records]), dtype=object)
        for label in dict.fromkeys(chain.from_iterable(records))
    }


def _read_item(item: Any, position: int) -> Any:
    """Return one set as an array of one or two dimensions, or a data frame."""
    if type(item) is np.ndarray and item.ndim in (1, 2) and item.dtype.kind not in "OV":
        return item  # the usual case
    if not is_collection(item):
        raise TypeError(
            f"Set {position} is of type {type(item).__name__!r}. Each set must be an array, a list "
            "or a data frame, and [] is an empty set. To pass one set, put it in a list: [one_set]."
        )
    if isinstance(item, set | frozenset):
        item = sorted(item, key=repr)
    if isinstance(item, list | tuple):
        return _read_list(item, position)
    if is_frame(item):
        return item
    if is_series(item):
        item = to_series(item)
        if not isinstance(item.dtype, np.dtype):  # an array would lose its type
            return item.to_frame(0)

    array = item.toarray() if issparse(item) else to_array(item, f"Set {position}")
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim > 2:
        raise too_deep(f"Set {position}, of shape {array.shape},")
    if array.dtype == object and array.ndim == 1 and len(array) and isinstance(array[0], _ELEMENT):
        return _read_list(list(array), position)
    return array


def _read_list(elements: Sequence[Any], position: int) -> Any:
    """Each element is a value, a row of values or a dict."""
    if depth(elements) > 2:
        raise too_deep(f"Set {position}")
    if elements and all(isinstance(element, Mapping) for element in elements):
        return pd.DataFrame(columns_of(elements), index=range(len(elements)))
    array = stack_lists(elements)
    if array.ndim < depth(elements):
        widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 1 for row in elements}
        if len(widths) > 1:
            raise ValueError(
                f"Set {position} has elements of {min(widths)} and of {max(widths)} columns. Give "
                "every element the same columns."
            )
    return pd.DataFrame(array) if array.dtype.names else array


def _read_arrays(arrays: Sequence[np.ndarray]) -> Store:
    sizes = [len(array) for array in arrays]
    # An empty set has no say in the columns or their type, unless all are empty.
    filled = {j: a if a.ndim == 2 else a[:, None] for j, a in enumerate(arrays) if len(a)}
    if not filled:
        width = max((array.shape[1] for array in arrays if array.ndim == 2), default=0)
        return Store.from_elements(read_matrix(np.empty((0, width), dtype=np.float32)), sizes)
    width = next(iter(filled.values())).shape[1]
    for position, array in filled.items():
        if array.shape[1] != width:
            raise ValueError(
                f"Set {position} has {array.shape[1]} columns, but the sets before it have "
                f"{width}. Give every element the same columns. {_TRANSPOSE}"
            )
    check_column_count(width)
    kinds = {array.dtype.kind for array in filled.values()}
    if len(kinds) > 1 and not kinds <= set("biufc"):
        _check_same_family(filled)
        filled = {position: as_objects(array) for position, array in filled.items()}
    return Store.from_elements(read_matrix(np.concatenate(list(filled.values()))), sizes)


def _check_same_family(arrays: dict[int, np.ndarray]) -> None:
    """Refuse arrays of text among arrays of numbers, which would turn all into categories."""
    text = next((i for i, array in arrays.items() if array.dtype.kind in "UST"), None)
    for position, array in arrays.items():
        if text is not None and array.dtype.kind in "biuf" and not np.isnan(array).all():
            raise ValueError(
                f"Set {text} holds text, but set {position} holds numbers. Give each column one "
                "type everywhere."
            )


def _read_frames(items: Sequence[Any]) -> Store:
    sizes = np.array([len(item) for item in items], dtype=np.int64)
    frames = {i: item for i, item in enumerate(items) if sizes[i]} or {
        i: item for i, item in enumerate(items) if is_frame(item) and frame_labels(item)
    }
    # Reading each frame alone would be slow. So frames with equal dtypes are stacked by their own
    # library and read as one, and then the columns of those stacks are joined by value.
    alike: dict[Hashable, list[int]] = {}
    for position, frame in frames.items():
        if isinstance(frame, np.ndarray):
            frames[position] = frame = pd.DataFrame(frame)
        alike.setdefault(frame_signature(frame), []).append(position)
    if not alike:
        return Store.from_elements((), sizes)

    places = [f"set {members[0]}" for members in alike.values()]
    tables = [open_frame(stack_frames([frames[i] for i in members])) for members in alike.values()]
    for table, place in zip(tables, places, strict=True):
        if table.keys() != tables[0].keys():
            raise ValueError(
                f"The data frames differ in their columns: {place} lacks "
                f"{[label for label in tables[0] if label not in table]} and adds "
                f"{[label for label in table if label not in tables[0]]}, compared with "
                f"{places[0]}. Give every set the same columns. {_TRANSPOSE}"
            )
    parts = [read_named({label: table[label] for label in tables[0]}) for table in tables]
    fields = [concatenate(same, places) for same in zip(*(p[0] for p in parts), strict=True)]

    # Back into the order of the sets.
    stacked = np.concatenate(list(alike.values()))
    starts = np.zeros_like(sizes)
    starts[stacked] = starts_of(sizes[stacked])
    return Store.from_elements(pack(fields, expand(starts, sizes)), sizes, named=parts[0][1])
