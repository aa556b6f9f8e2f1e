"""From a long table, and a table with one row per set, to X and y."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, overload

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_column_count
from sksets._data.checks.values import check_values
from sksets._data.readers.frames import check_distinct, is_frame, open_frame, row_labels, to_series
from sksets._data.readers.keys import arrange, match_keys, read_keys, stored_labels
from sksets._data.readers.lists import read_named
from sksets._data.set_array import SetArray, as_set_array
from sksets._data.store.field import pack
from sksets._data.store.store import Store

Columns = dict[Hashable, Any]


@overload
def group_sets(
    elements: Any, by: Any, *, sets: Any = None, target: None = None, drop: Any = None
) -> SetArray: ...
@overload
def group_sets(
    elements: Any, by: Any, *, sets: Any = None, target: str | int | list[Any], drop: Any = None
) -> tuple[SetArray, np.ndarray]: ...
def group_sets(
    elements: Any, by: Any, *, sets: Any = None, target: Any = None, drop: Any = None
) -> SetArray | tuple[SetArray, np.ndarray]:
    """Group the rows of a long table into sets.

    Parameters
    ----------
    elements : pandas, polars or pyarrow table
        One row per element, in any order. Within a set, elements keep the table's order.
    by : str or list of str
        The key columns, which say what set a row belongs to. They are not features.
    sets : pandas, polars or pyarrow table, default=None
        One row per set, with the same key columns. It fixes the order of the sets and keeps
        those without elements, and its other columns become set-level features. Without it,
        sets come in order of first appearance.
    target : str or list of str, default=None
        Columns of either table to return as ``y``. They are not features.
    drop : str or list of str, default=None
        Columns of either table to leave out.

    Returns
    -------
    X : SetArray
        The sets, with their keys in ``X.ids``.
    y : ndarray of shape (n_sets,) or (n_sets, n_targets)
        Only when ``target`` is given. It is 2-D when ``target`` is a list.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksets import group_sets
    >>> orders = pd.DataFrame({"customer": ["bo", "al", "bo"], "amount": [5.0, 8.0, 2.5]})
    >>> customers = pd.DataFrame(
    ...     {"customer": ["al", "bo", "cy"], "age": [31, 58, 44], "churned": [0, 0, 1]}
    ... )
    >>> X, y = group_sets(orders, by="customer", sets=customers, target="churned")
    >>> X.columns, X.sizes.tolist(), y.tolist()
    (['amount', 'age'], [1, 2, 0], [0, 0, 1])
    """
    key_labels, targets, dropped = _labels(by), _labels(target), _labels(drop)
    if not key_labels or (target is not None and not targets):
        raise ValueError(
            f"`{'target' if key_labels else 'by'}` is empty. Name at least one column."
        )
    element_columns = _open(elements, "elements", key_labels)
    set_columns = {} if sets is None else _open(sets, "sets", key_labels)
    _check_known(targets, "target", element_columns | set_columns)
    _check_known(dropped, "drop", element_columns | set_columns)

    keys = read_keys({k: to_series(element_columns[k]) for k in key_labels}, "elements")
    if sets is not None:
        set_keys = read_keys({k: to_series(set_columns[k]) for k in key_labels}, "sets")
        keys = match_keys(keys, set_keys)
    ids = keys.ids
    sizes, order = arrange(keys)
    del keys

    excluded = {*key_labels, *targets, *dropped}
    features = {k: v for k, v in element_columns.items() if k not in excluded}
    set_features = {k: v for k, v in set_columns.items() if k not in excluded}
    _check_features(features, set_features)
    fields, named = read_named(features | set_features)
    set_names = {str(label) if named else f"x{label}" for label in set_features}
    store = Store.from_elements(
        pack([field for field in fields if field.name not in set_names], order),
        sizes,
        features=pack([field for field in fields if field.name in set_names]),
        named=named,
        ids=ids,
        labels=stored_labels(elements, order),
    )
    labels = row_labels(sets)
    lineage = (labels.to_numpy(),) if labels is not None and labels.dtype.kind == "i" else ()
    store = check_values(replace(store, names=tuple(f.name for f in fields), lineage=lineage))
    if target is None:
        return as_set_array(store)

    y = [
        _target_values(to_series(set_columns[label]))
        if label in set_columns
        else _target_of_elements(to_series(element_columns[label]), label, store, order)
        for label in targets
    ]
    if not _is_list(target):
        return as_set_array(store), y[0]
    return as_set_array(store), np.column_stack(y)


def _is_list(labels: Any) -> bool:
    return isinstance(labels, list | tuple | set | pd.Index | np.ndarray)


def _labels(labels: Any) -> list[Hashable]:
    if labels is None:
        return []
    listed = list(labels) if _is_list(labels) else [labels]
    if not all(pd.api.types.is_hashable(label) for label in listed):
        raise TypeError(
            f"`by`, `target` and `drop` take column names, but one is a {type(labels).__name__}. "
            "Put the values in a column, and pass its name."
        )
    return listed


def _open(table: Any, role: str, keys: list[Hashable]) -> Columns:
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not is_frame(table):
        fix = " Call .collect() first." if hasattr(table, "collect") else ""
        raise TypeError(
            f"`{role}` must be a pandas, polars or pyarrow table, not {type(table).__name__}.{fix}"
        )
    columns = open_frame(table)
    for key in keys:
        if key not in columns and isinstance(table, pd.DataFrame) and key in table.index.names:
            columns[key] = pd.Series(table.index.get_level_values(key))
        if key not in columns:
            raise ValueError(
                f"The key {key!r} is not a column of `{role}`, which has {list(columns)[:20]}."
            )
    return columns


def _check_known(labels: list[Hashable], argument: str, columns: Columns) -> None:
    unknown = [label for label in labels if label not in columns]
    if unknown:
        raise ValueError(
            f"`{argument}` names {unknown}, but the columns are {list(columns)[:20]}. "
            "Check the spelling."
        )


def _check_features(features: Columns, set_features: Columns) -> None:
    shared = [label for label in features if label in set_features]
    if shared:
        raise ValueError(
            f"Both `elements` and `sets` have the columns {shared}. Rename or remove them in one "
            "table, or leave them out with `drop`."
        )
    check_column_count(len(features) + len(set_features))
    check_distinct([*features, *set_features])


def _target_values(column: pd.Series) -> np.ndarray:
    """Return labels as the plain numpy type that scikit-learn expects."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy(copy=True)
    values = column.astype(object).to_numpy(copy=True)
    missing = pd.isna(values)
    found = pd.api.types.infer_dtype(values[~missing])
    if found in ("integer", "boolean") and not missing.any():
        return np.array(values.tolist())
    values[missing] = np.nan
    numeric = ("integer", "boolean", "floating", "mixed-integer-float", "decimal")
    return values.astype(np.float64) if found in numeric else values


def _target_of_elements(
    column: pd.Series, label: Hashable, store: Store, order: np.ndarray | None
) -> np.ndarray:
    if not store.sizes.all():
        raise ValueError(
            f"Set {store.name_set(int(store.sizes.argmin()))} has no elements to take the target "
            f"{label!r} from. Put the target in `sets`."
        )
    starts = store.tables[0].starts
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    values = column.to_numpy() if plain else pd.factorize(column)[0]
    values = values if order is None else values[order]
    changes = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    changes[starts[1:] - 1] = False
    if changes.any():
        stored = int(starts.searchsorted(changes.argmax(), "right")) - 1
        raise ValueError(
            f"The target {label!r} varies inside set {store.name_set(stored)}. A set has one "
            "target: aggregate it into a table with one row per set, and pass that as `sets`."
        )
    return _target_values(column.iloc[starts if order is None else order[starts]])
