"""Columns that give one value per set and are no features: targets, weights and groups."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from sksets._data.checks.refusals import refuse
from sksets._data.readers.arrays import to_array, unreadable
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import is_frame, is_series, listed_series, open_frame, to_series
from sksets._data.readers.keys import merge_spellings, read_keys
from sksets._data.readers.lists import stack_lists
from sksets._data.store.categories import as_numbers, spell
from sksets._data.store.store import Store
from sksets._data.store.table import Table


def read_per_set(values: Any, name: str) -> np.ndarray:
    """Targets or weights in any container, as a plain array with NaN or None where missing."""
    if issparse(values):
        return values.toarray()
    if is_series(values):
        if getattr(getattr(values, "dtype", None), "shape", ()):  # polars' Array: a row per set
            return stack_lists(values.to_list())
        return target_values(to_series(values))
    if isinstance(values, pd.DataFrame):  # whose columns may share a name
        values = values.set_axis(range(values.shape[1]), axis=1)
    if is_frame(values):
        columns = [target_values(to_series(column)) for column in open_frame(values).values()]
        return np.column_stack(columns) if columns else np.empty((len(values), 0))
    if isinstance(values, list | tuple):
        return _listed(stack_lists(values), name)
    array = to_array(values, name)
    if array.dtype == object and not array.ndim:
        raise unreadable(values, name, "Pass a list or an array, in the order of the sets.")
    return array


def _listed(array: np.ndarray, name: str) -> np.ndarray:
    """A complete list with any text in it is all text, as NumPy would make it."""
    if array.dtype != object or not all(isinstance(v, str | Real) and v == v for v in array.flat):
        return array
    others = [value for value in array.flat if not isinstance(value, str)]
    if len(others) == array.size:
        return array
    if others and (numerals := as_numbers({v for v in array.flat if isinstance(v, str)})):
        refuse(
            "similar_classes",
            f"{name} mixes numbers such as {others[0]} with numbers as text such as "
            f"{min(numerals)!r}, so all would be read as text, in which 1 and 1.0 differ. Give "
            "them one type.",
        )
    texts = [spell(value) if isinstance(value, str) else str(value) for value in array.flat]
    return np.reshape(texts, array.shape)


def target_values(column: pd.Series) -> np.ndarray:
    """Return labels as the plain numpy type that scikit-learn expects."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy(copy=True)
    values = column.astype(object).to_numpy(copy=True, na_value=np.nan)
    numeric = ("integer", "boolean", "floating", "mixed-integer-float", "decimal")
    is_numeric = pd.api.types.infer_dtype(values, skipna=True) in numeric
    return read_column(values, "y").read().copy() if is_numeric else values


def value_per_set(
    column: pd.Series, what: str, store: Store, rows: Table, order: np.ndarray | None
) -> pd.Series:
    """The one value that all of a set's `rows` have. `order` gives their places in the column."""
    if not rows.sizes.all():
        raise ValueError(
            f"Set {store.name_set(rows.sizes.argmin())} has no elements to take the {what} from. "
            "Put it in `sets`."
        )
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    values = column.to_numpy() if plain else pd.factorize(column)[0]
    values = values if order is None else values[order]
    # Count the changes of value before each set's first row, and before its last.
    is_change = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    first, last = np.flatnonzero(is_change).searchsorted([rows.starts, rows.stops - 1])
    if (first < last).any():
        raise ValueError(
            f"The {what} varies inside set {store.name_set((first < last).argmax())}. A set has "
            "one: aggregate it into a table with one row per set, and pass that as `sets`."
        )
    return column.iloc[rows.starts if order is None else order[rows.starts]]


def read_groups(values: Any, n_sets: int, name: Any = None) -> pd.Index:
    if not pd.api.types.is_list_like(values):
        raise TypeError(f"`groups` is {values!r}. Pass one label per set.")
    series = listed_series(values)
    if len(series) != n_sets:
        raise ValueError(f"There are {n_sets} sets, but {len(series)} groups. Pass one per set.")
    keys = merge_spellings(read_keys({name or "groups": series}, "`groups`"))
    return keys.ids[keys.per_row()].rename(name)
