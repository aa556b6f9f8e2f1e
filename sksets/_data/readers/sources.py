"""The tables that a user passes to group_sets or future_targets, opened and checked."""

import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.readers.arrays import native, unreadable
from sksets._data.readers.frames import index_names, is_frame, open_frame, to_series
from sksets._data.readers.keys import Keys, read_keys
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


def collect(table: Any, is_used: Callable[[str], bool]) -> tuple[Any, list[str]]:
    """Read the columns in use of a lazy table, and name the others. Other values pass through."""
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets is not None and isinstance(table, datasets.Dataset):  # which narwhals does not take
        names = table.schema.names
        table = table.to_table([name for name in names if is_used(name)])
    elif isinstance(lazy := nw.from_native(table, pass_through=True), nw.LazyFrame):
        names = lazy.collect_schema().names()
        table = lazy.select([name for name in names if is_used(name)]).collect().to_native()
    else:
        names = []
    return table, [name for name in names if not is_used(name)]


def open_source(
    table: Any, name: str, where: str, keys: list[Hashable], is_used: Callable[[str], bool]
) -> Source:
    if not keys:
        raise ValueError("`by` is empty. Name at least one column.")
    table, unread = collect(table, lambda label: label in keys or is_used(label))
    if isinstance(table, pd.Series):  # whose index holds the key
        table = table.to_frame()
    if not is_frame(table):
        fix = "Pass a pandas, polars or pyarrow table, as from pandas.DataFrame."
        raise unreadable(table, where[0].upper() + where[1:], fix)
    source = Source(name, where, table, {}, open_frame(table), unread=tuple(unread))
    for key in keys:
        hint = " A cutoff goes in `cutoff`, not in `by`." if len(keys) > 1 else ""
        source.keys[key] = find_column(source, key, "The key", hint)
    return source


def find_column(source: Source, label: Hashable, role: str, hint: str = "") -> Any:
    """A column, which may also be a level of pandas' index."""
    table, columns = source.native, source.columns
    if label not in columns and label in index_names(table):
        if isinstance(table, pd.DataFrame):
            columns[label] = pd.Series(native(table.index.get_level_values(label)))
        else:
            columns[label] = table[label]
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
    times = time if isinstance(time, Mapping) else dict.fromkeys(tables, time)
    if set(times) != set(tables):
        raise ValueError(
            f"`time` names the tables {list(times)}, but `elements` has {list(tables)}. Name every "
            "table, with None for one that has no time."
        )
    return [
        _open_table(table, name, is_named, keys, one_label(times[name], "time"), unused)
        for name, table in tables.items()
    ]


def _open_table(
    table: Any, name: str, is_named: bool, keys: list[Hashable], time: Any, unused: set[Hashable]
) -> Source:
    prefix = f"{name}." if is_named else ""
    # A time may be given with its table's name or without. It dates its rows even if dropped.
    left_out = set(map(str, unused)) - {str(time), f"{prefix}{time}"}
    where = describe_table(name)
    source = open_source(table, name, where, keys, lambda label: prefix + label not in left_out)
    if time is not None:
        if isinstance(time, str) and time not in source.columns:
            time = time.removeprefix(f"{name}.")
        hint = " Pass a dict as `time`, with each table's time or None." if is_named else ""
        find_column(source, time, "The time", hint)
    if not is_named:
        return source._replace(time=time)
    return source._replace(
        columns={f"{prefix}{label}": column for label, column in source.columns.items()},
        time=None if time is None else f"{prefix}{time}",
        unread=tuple(prefix + label for label in source.unread),
    )


def is_list(labels: Any) -> bool:
    return isinstance(labels, list | tuple | set | pd.Index | np.ndarray)


def listed_labels(labels: Any) -> list[Hashable]:
    listed = list(labels) if is_list(labels) else [labels]
    if not all(pd.api.types.is_hashable(label) for label in listed):
        raise TypeError(
            f"`by`, `target` and `drop` take column names, but one is a {type(labels).__name__}. "
            "Put the values in a column, and pass its name."
        )
    return [] if labels is None else listed


def one_label(label: Any, argument: str) -> Hashable | None:
    if pd.api.types.is_list_like(label):
        raise TypeError(
            f"`{argument}` takes the name of one column, not a {type(label).__name__}. Put the "
            "values in a column, and pass its name."
        )
    return label
