"""Telling the accepted forms of input apart, and reading each into a store."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy
from scipy.sparse import issparse

from sksets._data.checks.limits import check_column_count, too_deep
from sksets._data.checks.refusals import refuse
from sksets._data.checks.values import check_values
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.arrays import (
    depth,
    is_tensor,
    to_array,
    unreadable,
)
from sksets._data.readers.columns import read_feature, read_matrix
from sksets._data.readers.frames import (
    check_distinct,
    column_names,
    first_object,
    flatten_lists,
    holds_objects,
    is_fixed_width,
    is_frame,
    is_series,
    open_frame,
    row_labels,
    to_series,
)
from sksets._data.readers.keys import group_groupby
from sksets._data.readers.lists import (
    is_collection,
    read_items,
    read_named,
    stack_lists,
)
from sksets._data.readers.records import record_columns, with_records_opened
from sksets._data.store.export import OUR_INSPECTION
from sksets._data.store.field import Field, missing_field, pack
from sksets._data.store.store import Store

# How to read a list of equally long lists: by the rule for fit, with or without its checks,
# or as an earlier fit read its input.
Reading = Literal["warn", "guess", "flat", "sets"]

_MIN_VECTOR_LENGTH = 16  # shorter lists of one length are often meant as sets

ONE_SET_OR_LONG_TABLE = (
    "To pass one set, put it in a list: [X]. To pass a long table with one row per element, "
    "group it first: sksets.group_sets(X, by=<key column>)."
)
_ONE_DIMENSIONAL = (
    "Expected sets or a 2D array, got a 1D array of single values instead. Reshape your data: [X] "
    "is one set of one column, and X.reshape(-1, 1) is sets of one element."
)


def read_padded(values: Any, lengths: Any, mask: Any) -> Store:
    values = to_array(values)
    if values.ndim not in (2, 3):
        raise ValueError(
            f"values has shape {values.shape}. Pass (n_sets, max_size, n_columns), or "
            "(n_sets, max_size) for sets of one column."
        )
    if lengths is not None and mask is not None:
        raise ValueError("Both lengths and mask were given. Pass one of them.")
    n_sets, max_size = values.shape[:2]
    if mask is None:
        sizes = np.full(n_sets, max_size) if lengths is None else to_array(lengths)
        bad = np.flatnonzero(~np.isin(sizes, range(max_size + 1)))
        if sizes.shape != (n_sets,) or sizes.dtype == bool or len(bad):
            fault = f"gives set {bad[0]} the size {sizes.flat[bad[0]]}" if len(bad) else None
            raise ValueError(
                f"lengths {fault or f'has shape {sizes.shape} and dtype {sizes.dtype}'}. Pass a "
                f"whole number from 0 to {max_size} for each of the {n_sets} sets."
            )
        mask = np.arange(max_size) < sizes[:, None]
    mask = to_array(mask)
    if mask.shape != (n_sets, max_size) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"The mask has shape {mask.shape} and dtype {mask.dtype}. Pass booleans of shape "
            f"{(n_sets, max_size)}, True on real elements."
        )
    mask = mask.astype(bool)
    fields = read_matrix(np.atleast_3d(values)[mask])
    return check_values(Store.from_elements(fields, mask.sum(axis=1)))


def read_input(X: Any, reading: Reading) -> Store:
    """Its values are not yet checked."""
    if isinstance(X, Sequence) and not isinstance(X, str | bytes):
        return _read_sequence(list(X), reading)
    if isinstance(X, DataFrameGroupBy | SeriesGroupBy):
        return group_groupby(X)
    if issparse(X):
        raise TypeError(
            "X is one sparse matrix, which is not supported. Pass a list with a sparse matrix "
            "for each set, or X.toarray() for sets of one element."
        )
    if is_frame(X):
        columns = open_frame(X)
        store = _read_table(columns, len(X), row_labels(X))
        if reading == "warn":
            _check_vectors(columns, store)
        return store
    if is_series(X):
        return _read_series(X)
    if is_tensor(X) and X.is_nested:
        return read_items(X.unbind())
    if hasattr(X, "__array__"):
        return _read_array(to_array(X, "X"))
    fix = (
        "Pass a list of sets, a data frame, an array, or the result of sksets.group_sets. Of a "
        "dict of sets, pass list(X.values()), and of a lazy table, collect it first."
    )
    raise unreadable(X, "X", fix)


def _check_vectors(columns: Mapping[Any, Any], store: Store) -> None:
    """A frame's lone list column, always of one length, may have been meant as embeddings."""
    fields, sizes = store.tables[0].fields, store.sizes
    if store.flat or len(fields) != 1 or fields[0].kind != "number" or not sizes.any():
        return
    is_regular = len(store) > 1 and (sizes == sizes[0]).all() and sizes[0] >= _MIN_VECTOR_LENGTH
    if (is_regular and not fields[0].source) or any(map(is_fixed_width, columns.values())):
        refuse(
            "vectors",
            f"Column {fields[0].name!r} holds arrays of {sizes.max()} numbers, and each is read as "
            "a set of single numbers, in no order. If each is one element's vector, such as an "
            "embedding, pass the table to sksets.group_sets with a key column.",
        )


def _read_sequence(items: list[Any], reading: Reading) -> Store:
    if records := record_columns(items):
        return _read_table(records, len(items), None)
    if items and all(pd.api.types.is_scalar(item) and not is_collection(item) for item in items):
        raise ValueError(_ONE_DIMENSIONAL)
    if reading == "sets" or not _is_flat(items, reading):
        return read_items(items)
    if reading == "warn":
        warn_of_data(
            "X is a list of equally long lists, so it is read as a flat table: each list is one "
            "set of one element. If each is a set of one column, pass [np.array(s) for s in X]. "
            "If X is a flat table, pass an array or a data frame to silence this warning."
        )
    return _read_array(stack_lists(items))


def _is_flat(items: Sequence[Any], reading: Reading) -> bool:
    """Equally long lists with numbers in them are a flat table, as elsewhere in scikit-learn."""
    row_types = (list, tuple, np.ndarray) if reading == "flat" else (list, tuple)
    if not all(isinstance(item, row_types) and depth(item) == 1 for item in items):
        return False
    widths = {len(item) for item in items}
    if reading == "flat" and len(widths) > 1:
        raise ValueError(
            f"X has rows of {min(widths)} to {max(widths)} values, but fit read its input as a "
            "flat table. If these are sets of one column, fit on a list of 1-D arrays."
        )
    if len(widths) != 1 or widths == {0}:
        return False
    cells = chain.from_iterable(items)
    return reading == "flat" or any(isinstance(c, Number | np.bool_) and c == c for c in cells)


def _read_array(array: np.ndarray) -> Store:
    if array.dtype.names and array.ndim > 1:
        return read_items(list(array))
    if array.dtype.names:
        parts = {name: array[name] for name in array.dtype.names}
        by_name = {k: pd.Series(v if v.ndim == 1 else list(v)) for k, v in parts.items()}
        return _read_table(by_name, len(array), None)
    if array.ndim > 3:
        raise too_deep(f"X, of shape {array.shape},")
    if array.ndim == 3:
        n_sets, size, width = array.shape
        fields = read_matrix(array.reshape(n_sets * size, width))
        return Store.from_elements(fields, np.full(n_sets, size))
    if array.ndim == 2:
        check_column_count(array.shape[1])
        if array.dtype == object:
            columns = {j: pd.Series(array[:, j], dtype=object) for j in range(array.shape[1])}
            return _read_table(columns, len(array), None, f" {OUR_INSPECTION}")
        return Store.from_elements(read_matrix(array), np.ones(len(array), int), flat=True)
    if array.ndim == 1 and array.dtype == object:
        return _read_sequence(list(array), "sets")
    raise ValueError(_ONE_DIMENSIONAL)


def _read_series(series: Any) -> Store:
    if records := record_columns(series):
        return _read_table(records, len(series), row_labels(series))
    found = _read_list_column(series, 0)
    if found is None and holds_objects(series) and series.isna().all():
        found = read_items([np.empty(0)] * len(series))
    if found is None:
        raise ValueError(_ONE_DIMENSIONAL)
    return replace(found, features=replace(found.features, labels=row_labels(series)))


def _read_list_column(column: Any, label: Hashable) -> Store | None:
    """Read a column that has a set in each cell, or return None if its cells are scalars."""
    if flattened := flatten_lists(column, label):
        named = list(flattened.columns) != [label]
        fields, _ = read_named(flattened.columns if named else {0: flattened.columns[label]})
        return Store.from_elements(pack(fields), flattened.sizes, named=named)
    series = to_series(column)
    if not is_collection(first_object(series)):
        return None
    cells = zip(series, series.isna(), strict=True)
    return read_items([np.empty(0) if is_missing else cell for cell, is_missing in cells])


def _read_table(
    columns: Mapping[Any, Any], length: int, ids: pd.Index | None, hint: str = ""
) -> Store:
    """Read a table with one row per set. Without a list column, it is flat.

    A list column gives one or more columns of the elements, and any other a set-level feature.
    `hint` says what else can have left a row with lists of unequal length.
    """
    columns = with_records_opened(columns)
    given, named = column_names(list(columns))
    fields, scalars, names = list[Field](), list[Field](), list[str]()
    sizes = dict[str, np.ndarray]()  # by each list column
    for label, name in given.items():
        try:
            lists = _read_list_column(columns[label], label)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In list column {name!r}: {error}") from None
        if lists is None:
            scalars.append(read_feature(to_series(columns[label]), name))
            names.append(name)
        else:
            sizes[name], listed = lists.sizes, _name_list_fields(lists, name)
            fields += listed
            names += [field.name for field in listed]
            check_column_count(len(names))

    if not sizes:
        ones = np.ones(length, int)
        return Store.from_elements(pack(scalars), ones, named=named, flat=True, ids=ids, labels=ids)
    for (first, expected), (name, own) in pairwise(sizes.items()):
        if (expected != own).any():
            row = (expected != own).argmax()
            raise ValueError(
                f"Set {int(row) if ids is None else ids.tolist()[row]!r} has {expected[row]} "
                f"values in column {first!r}, but {own[row]} in column {name!r}. The lists in one "
                f"row must have equal length: one value for each element.{hint}"
            )
    check_distinct(names)
    own = next(iter(sizes.values()))
    store = Store.from_elements(pack(fields), own, features=pack(scalars), named=named, ids=ids)
    return replace(store, names=tuple(names))


def _name_list_fields(lists: Store, name: str) -> list[Field]:
    fields = lists.tables[0].fields
    if lists.named:
        return list(fields)
    if len(fields) > 1:
        return [field._replace(name=f"{name}_{j}") for j, field in enumerate(fields)]
    return [fields[0]._replace(name=name) if fields else missing_field(name, "number", 0)]
