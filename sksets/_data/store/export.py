"""From a store back to data frames, arrays and text."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.store.field import Field, object_array, to_pandas
from sksets._data.store.store import ELEMENTS, Store
from sksets._data.store.table import offsets_of
from sksets._data.store.times import DAY, in_zone

_SHOWN_CHARACTERS = 30

OUR_INSPECTION = (
    "scikit-learn's permutation_importance and partial_dependence need a flat table. For sets, use "
    "sksets.inspection.feature_importance and sksets.inspection.explain."
)


def long_frame(store: Store) -> pd.DataFrame:
    """A row per element, with the set-level features repeated.

    Named tables are stacked within each set, and a column ``table`` says which a row is from.
    """
    owners = np.concatenate([table.owners() for table in store.tables])
    tables = np.arange(len(store.tables)).repeat([table.sizes.sum() for table in store.tables])
    columns = {}
    for table, field in store.columns:
        rows = table.starts[owners] if table is store.features else table.positions()
        values = to_pandas(field, rows)
        if len(values) < len(owners):  # it is missing in the rows of the other tables
            places = np.flatnonzero(tables == store.table_names.index(table.name))
            values = pd.Series(values, places).reindex(range(len(owners))).array
        columns[field.name] = values
    labels = [table.row_labels() for table in store.tables]
    first, *others = [own for own in labels if len(own)] or labels[:1]
    frame = pd.DataFrame(columns, index=first.append(others) if others else first)
    if store.table_names == (ELEMENTS,):
        return frame
    _insert(frame, 0, "table", pd.Categorical.from_codes(tables, store.table_names))
    return frame.iloc[owners.argsort(kind="stable")]


def keyed_frame(store: Store) -> pd.DataFrame:
    """The long frame, after the columns of the key."""
    frame, ids = long_frame(store), store.ids.repeat(store.sizes)
    for position, name in enumerate(ids.names):
        values = ids.get_level_values(position).array
        _insert(frame, position, "set" if name is None else name, values)
    return frame


def _insert(frame: pd.DataFrame, position: int, name: Any, values: Any) -> None:
    while name in frame.columns:
        name = f"{name}_"
    frame.insert(position, name, values)


def object_matrix(store: Store) -> np.ndarray:
    """(n_sets, n_columns) cells: a 1-D array per set, or a scalar for a set-level feature."""
    if store.is_history or len(store.tables) > 1:
        raise ValueError(
            "Sets with several tables or with times cannot become a numpy array, which would lose "
            "their tables and cutoffs. Pass the SetArray itself, or use X.to_frame(). In place of "
            f"bagging, raise the estimator's n_estimators. {OUR_INSPECTION}"
        )
    if store.groups is not None and store.groups.has_duplicates:
        raise ValueError(
            "Sets in groups cannot become a numpy array, which would lose the groups, so that fit "
            "would validate on groups that it trains on. Pass the SetArray itself, or use "
            "X.to_frame(). In place of bagging, raise the estimator's n_estimators."
        )
    cells = np.empty((len(store), len(store.names)), dtype=object)
    offsets = offsets_of(store.sizes).tolist()
    for j, (table, field) in enumerate(store.columns):
        values = np.asarray(to_pandas(field, table.positions())).view()
        values.flags.writeable = False  # they may be the store's own
        if table is not store.features and not store.flat:
            values = object_array([values[a:b] for a, b in pairwise(offsets)])
        cells[:, j] = object_array(list(values))
    return cells


def as_value(number: float, field: Field) -> Any:
    """A number from a column in that column's own type. Dates and durations come in seconds."""
    if field.kind == "datetime":
        return in_zone(np.round([number]).astype("datetime64[s]"), field.zone)[0]
    if field.kind == "duration":
        return pd.Timedelta(to_pandas(field.holding(np.array([number])), slice(None))[0])
    return number


def show_value(value: Any, digits: int = 4) -> str:
    """One cell, short enough for a label or a message."""
    if np.ndim(value):
        return f"[{', '.join(map(show_value, np.ravel(value)[:2]))}, …]"
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        is_whole = 10 ** (digits - 1) <= abs(float(value)) < 1e9
        return f"{value:.0f}" if is_whole else f"{value:.{digits}g}"
    if isinstance(value, pd.Timestamp | np.datetime64):
        return pd.Timestamp(value).isoformat(" ", "minutes")[:16].removesuffix(" 00:00")
    if isinstance(value, pd.Timedelta | np.timedelta64):
        return show_seconds(pd.Timedelta(value).total_seconds())
    text = " ".join(str(value).split())
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def show_seconds(seconds: float) -> str:
    """A length of time in its largest fitting unit, such as "12 days"."""
    for unit, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= length:
            count = round(seconds / length)
            return f"{count} {unit}{'s' * (abs(count) != 1)}"
    return f"{seconds:.3g} second{'' if seconds == 1 else 's'}"
