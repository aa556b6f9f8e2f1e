"""Reading a sequence with one item per set."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_column_count, check_densified_size, too_deep
from sksets._data.readers.arrays import as_objects, is_sparse, is_tensor, to_array, way_out
from sksets._data.readers.columns import read_matrix
from sksets._data.readers.frames import (
    column_order,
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
from sksets._data.store.table import expand, offsets_of

_SEQUENCES = (list, tuple, np.ndarray)


def is_collection(value: Any) -> bool:
    """Tell whether a value can be a set, as opposed to a single cell."""
    if isinstance(value, list | tuple | set | frozenset | range):
        return True
    if hasattr(value, "shape"):
        return len(value.shape) > 0
    return hasattr(value, "__array__") or is_series(value)


def depth(value: Any) -> int:
    """Count the lists down to the first cell, giving up past any accepted depth."""
    nesting = 0
    while isinstance(value, list | tuple) and nesting < 4:
        nesting += 1
        value = value[0] if value else None
    return nesting + len(getattr(value, "shape", ()))


def stack_lists(rows: Sequence[Any]) -> np.ndarray:
    """Convert nested lists, keeping numbers as numbers where np.array would make them text."""
    if any(isinstance(row, np.ma.MaskedArray) or is_tensor(row) for row in rows):
        rows = [to_array(row)[()] for row in rows]
    try:
        array = np.array(rows, dtype=object if _starts_with_text(rows) else None)
    except ValueError:
        return object_array(rows)
    return np.array(rows, dtype=object) if array.dtype.kind in "US" else array


def read_items(items: Sequence[Any]) -> Store:
    """Read sets given as arrays, lists, tensors, sparse matrices or data frames."""
    if not all(type(item) is np.ndarray and item.dtype.kind != "V" for item in items):
        _check_sparse([item for item in items if is_sparse(item)])
        items = [_read_item(item, position) for position, item in enumerate(items)]
        if not all(isinstance(item, np.ndarray) for item in items):
            return _read_frames(items)
    return _read_arrays(items)


def read_named(columns: Mapping[Hashable, Any]) -> tuple[list[Field], bool]:
    """Read columns of scalars by label, and tell whether the labels are real names."""
    labels, named = column_order(list(columns))
    return [
        read_any_column(columns[label], str(label) if named else f"x{label}") for label in labels
    ], named


def _starts_with_text(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str)


def _check_sparse(matrices: list[Any]) -> None:
    if matrices:
        check_column_count(max(matrix.shape[-1] for matrix in matrices if matrix.ndim))
        check_densified_size(sum(int(np.prod(matrix.shape, dtype=object)) for matrix in matrices))


def _read_item(item: Any, position: int) -> Any:
    """Return one set as an array or a data frame."""
    if isinstance(item, set | frozenset):
        item = sorted(item, key=repr)
    if isinstance(item, list | tuple):
        if depth(item) > 2:
            raise too_deep(f"Set {position}")
        if item and all(isinstance(element, Mapping) for element in item):
            labels = dict.fromkeys(chain.from_iterable(item))
            columns = {label: object_array([row.get(label) for row in item]) for label in labels}
            return pd.DataFrame(columns, index=range(len(item)), dtype=object)
        array = stack_lists(item)
    elif is_sparse(item):
        array = item.toarray()
    elif is_frame(item):
        return item
    elif is_series(item):
        series = to_series(item)
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.to_frame(0)
    elif isinstance(item, range) or hasattr(item, "__array__") or is_tensor(item):
        array = to_array(item, f"Set {position}")
    else:
        raise _not_a_set(item, position)

    if array.dtype.names:
        return pd.DataFrame(array)
    if array.dtype == object and array.ndim == 1 and len(array):
        return _unnest(array, position, retry=not isinstance(item, list | tuple))
    return array


def _unnest(array: np.ndarray, position: int, *, retry: bool) -> Any:
    if not isinstance(array[0], (*_SEQUENCES, Mapping)):
        return array
    if retry:
        return _read_item(list(array), position)
    widths = {len(row) if isinstance(row, _SEQUENCES) else 1 for row in array}
    if len(widths) > 1:
        raise ValueError(
            f"Set {position} has elements of {min(widths)} and of {max(widths)} columns. Give "
            "every element the same columns."
        )
    return array


def _not_a_set(item: Any, position: int) -> TypeError:
    return TypeError(
        f"Set {position} is of type {type(item).__name__!r}. Each set must be an array, a list or "
        "a data frame, and [] is an empty set. To pass one set, put it in a list: [one_set]."
        + (f" {way_out(item)}" if way_out(item) and not np.isscalar(item) else "")
    )


def _read_arrays(arrays: Sequence[np.ndarray]) -> Store:
    nested = [a.dtype == object and a.ndim == 1 and len(a) and is_nested(a[0]) for a in arrays]
    if any(nested):
        arrays = [_read_item(array, position) for position, array in enumerate(arrays)]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            return _read_frames(arrays)

    filled: dict[int, np.ndarray] = {}
    width = None
    for position, array in enumerate(arrays):
        if array.ndim > 2:
            raise too_deep(f"Set {position}, of shape {array.shape},")
        if array.ndim == 0:
            raise _not_a_set(array.item(), position)
        if len(array):
            array = array if array.ndim == 2 else array[:, None]
            if width is not None and array.shape[1] != width:
                raise ValueError(
                    f"Set {position} has {array.shape[1]} columns, but the sets before it have "
                    f"{width}. Give every element the same columns.{_transposing_hint(arrays)}"
                )
            width = array.shape[1]
            filled[position] = array
    sizes = [len(array) for array in arrays]
    if width is None:
        width = max((array.shape[1] for array in arrays if array.ndim == 2), default=0)
        return Store.from_elements(read_matrix(np.empty((0, width), dtype=np.float32)), sizes)

    check_column_count(width)
    kinds = {array.dtype.kind for array in filled.values()}
    if len(kinds) == 1 or kinds <= set("biufc"):
        return Store.from_elements(read_matrix(np.concatenate(list(filled.values()))), sizes)
    _check_same_family(filled)
    matrix = np.concatenate([as_objects(array) for array in filled.values()])
    return Store.from_elements(read_matrix(matrix), sizes)


def _transposing_hint(sets: Sequence[Any]) -> str:
    """Libraries for time series hold a series as (n_channels, n_times)."""
    if len({len(one) for one in sets}) > 1:
        return ""
    return (
        f" All the sets have {len(sets[0])} rows. If those are the channels of a series, make them "
        "the columns: [s.T for s in X]."
    )


def is_nested(cell: Any) -> bool:
    return isinstance(cell, (*_SEQUENCES, Mapping))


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
    # Frames with equal dtypes are joined by their own library, which is far faster.
    alike: dict[Hashable, list[int]] = {}
    for position, frame in frames.items():
        if isinstance(frame, np.ndarray):
            if frame.ndim > 2:
                raise too_deep(f"Set {position}, of shape {frame.shape},")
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
                f"{places[0]}. Give every set the same columns.{_transposing_hint(items)}"
            )
    parts = [read_named({label: table[label] for label in tables[0]}) for table in tables]
    fields = [concatenate(same, places) for same in zip(*(p[0] for p in parts), strict=True)]

    stacked = np.concatenate(list(alike.values()))
    starts = np.zeros_like(sizes)
    starts[stacked] = offsets_of(sizes[stacked])[:-1]
    return Store.from_elements(pack(fields, expand(starts, sizes)), sizes, named=parts[0][1])
