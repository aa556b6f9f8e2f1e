"""The tables that a user passes to group_sets or future_targets, opened and checked."""

import os
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.readers.arrays import READ_THE_FILE, way_out
from sksets._data.readers.frames import index_column, index_names, is_frame, open_frame, to_series
from sksets._data.readers.keys import Keys, read_keys
from sksets._data.readers.lazy import collect
from sksets._data.store.store import ELEMENTS, describe_table


class Source(NamedTuple):
    name: str
    where: str  # how a message refers to it
    native: Any
    keys: dict[Hashable, Any]  # columns, still in their own library
    columns: dict[Hashable, Any]  # all of them, under the labels that users write
    time: Hashable | None = None  # one of those labels
    unread: tuple[str, ...] = ()  # the columns of a lazy table that are not in use

    def read_keys(self) -> Keys:
        return read_keys({key: to_series(column) for key, column in self.keys.items()}, self.where)


def open_source(
    table: Any, name: str, where: str, keys: list[Hashable], is_used: Callable[[str], bool]
) -> Source:
    table, unread = collect(table, lambda label: label in keys or is_used(label))
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not is_frame(table):
        is_array = isinstance(table, np.ndarray)
        fix = (not is_array and way_out(table)) or "Convert it, for example with pandas.DataFrame."
        fix += " Then pass that to pandas.DataFrame." if "list()" in fix else ""
        fix = READ_THE_FILE if isinstance(table, str | os.PathLike) else fix
        raise TypeError(
            f"{where[0].upper()}{where[1:]} must be a pandas, polars or pyarrow table, not "
            f"{type(table).__name__}. {fix}"
        )
    columns = open_frame(table)
    source = Source(name, where, table, {}, columns, unread=tuple(unread))
    for key in keys:
        hint = " A cutoff goes in `cutoff`, not in `by`." if len(keys) > 1 else ""
        source.keys[key] = find_column(source, key, "The key", hint)
    return source


def find_column(source: Source, label: Hashable, role: str, hint: str = "") -> Any:
    """A column, which may also be a level of pandas' index."""
    table, columns = source.native, source.columns
    if label not in columns and label in index_names(table):
        columns[label] = index_column(table, label)
    if label not in columns:
        raise ValueError(
            f"{role} {label!r} is not a column of {source.where}, which has "
            f"{[*columns, *source.unread][:20]}.{hint}"
        )
    return columns[label]


def open_elements(
    elements: Any, keys: list[Hashable], time: Any, unused: set[Hashable]
) -> list[Source]:
    """One table, or a dict of them whose columns are then called "table.column"."""
    is_named = isinstance(elements, Mapping)
    tables = dict(elements) if is_named else {ELEMENTS: elements}
    if not tables or not all(isinstance(name, str) and name for name in tables):
        raise ValueError(
            f"The names of the tables in `elements` are {list(tables)}. Pass at least one table, "
            "each under a name that is text."
        )
    sources = []
    for name, label in _time_labels(time, list(tables)).items():
        prefix = f"{name}." if is_named else ""
        left_out = {str(own).removeprefix(prefix) for own in unused if str(own).startswith(prefix)}
        left_out -= {str(label), str(label).removeprefix(prefix)}  # a dropped time still dates rows
        is_used = partial(_is_not_in, left_out)
        source = open_source(tables[name], name, describe_table(name), keys, is_used)
        if label is not None:
            if isinstance(label, str) and label not in source.columns:
                label = label.removeprefix(f"{name}.")
            hint = " Pass a dict as `time`, with each table's time or None." if is_named else ""
            find_column(source, label, "The time", hint)
        if is_named:
            columns: dict[Hashable, Any] = {f"{name}.{k}": v for k, v in source.columns.items()}
            label = None if label is None else f"{name}.{label}"
            source = source._replace(
                columns=columns, unread=tuple(prefix + n for n in source.unread)
            )
        sources.append(source._replace(time=label))
    return sources


def _is_not_in(names: set[str], name: str) -> bool:
    return name not in names


def _time_labels(time: Any, tables: list[str]) -> dict[str, Hashable | None]:
    if not isinstance(time, Mapping):
        time = dict.fromkeys(tables, time)
    if set(time) != set(tables):
        raise ValueError(
            f"`time` names the tables {list(time)}, but `elements` has {tables}. Name every table, "
            "with None for one that has no time."
        )
    return {name: one_label(time[name], "time") for name in tables}


def is_list(labels: Any) -> bool:
    return isinstance(labels, list | tuple | set | pd.Index | np.ndarray)


def listed_labels(labels: Any) -> list[Hashable]:
    if labels is None:
        return []
    listed = list(labels) if is_list(labels) else [labels]
    if not all(pd.api.types.is_hashable(label) for label in listed):
        raise TypeError(
            f"`by`, `target` and `drop` take column names, but one is a {type(labels).__name__}. "
            "Put the values in a column, and pass its name."
        )
    return listed


def one_label(label: Any, argument: str) -> Hashable | None:
    if pd.api.types.is_list_like(label):
        raise TypeError(
            f"`{argument}` takes the name of one column, not a {type(label).__name__}. Put the "
            "values in a column, and pass its name."
        )
    return label
