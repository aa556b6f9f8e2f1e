"""The tables that a user passes to group_sets or future_targets, opened and checked."""

import re
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import ENOUGH
from sksets._data.readers.arrays import native, unreadable
from sksets._data.readers.frames import index_names, is_frame, open_frame, take_values, to_series
from sksets._data.readers.keys import Keys, are_empty, key_names, read_keys
from sksets._data.store.store import ELEMENTS, describe_table


class Source(NamedTuple):
    name: str
    where: str  # how a message refers to it
    native: Any
    keys: dict[Hashable, Any]  # columns, still in their own library
    columns: dict[Hashable, Any]  # all of them, under the labels that users write
    time: Hashable | None = None  # one of those labels
    unread: tuple[str, ...] = ()  # the columns of a lazy table that are not in use
    may_lack_keys: bool = True  # whether a row can be left out for having none
    window: Any = None  # as the user wrote it

    @property
    def is_bare(self) -> bool:
        """Whether it has no rows and no columns, as a table made of a request's empty list."""
        return self.native.shape == (0, 0)

    def under_key(self, table: "Source") -> "Source":
        """`sets`, keyed as another table is. Unlike the sets' own key, that one may be missing."""
        hint = f" Add it, since it says which rows of {table.where} a set holds."
        keys = {label: find_column(self, label, "The key", hint) for label in table.keys}
        return self._replace(keys=keys, may_lack_keys=True)

    def read_keys(self) -> Keys:
        columns = {key: to_series(column) for key, column in self.keys.items()}
        return read_keys(columns, self.where, self.may_lack_keys)

    def take(self, rows: np.ndarray) -> "Source":
        is_polars = nw.dependencies.is_polars_dataframe(self.native)
        return self._replace(
            native=self.native[rows] if is_polars else self.native.take(rows),
            keys={label: take_values(column, rows) for label, column in self.keys.items()},
            columns={label: take_values(column, rows) for label, column in self.columns.items()},
        )


def element_keys(source: Source, has_cutoff: bool) -> Keys:
    """Empty rows are left out. Under a cutoff, or keys by table, so are the others with no key.

    But not if most rows have none and each key stands only once, as where cells were merged.
    """
    keys = source.read_keys()
    if keys.codes.min(initial=0) >= 0:
        return keys
    keyless = np.flatnonzero(keys.per_row() < 0)
    is_each_once = len(source.native) - len(keyless) == len(keys.ids)
    if is_each_once or not has_cutoff:
        filled = keyless[~are_empty(source.columns.values(), keyless)]
        if len(filled) > (max(ENOUGH, len(keys.ids)) if has_cutoff else 0):
            refuse(
                "missing_keys",
                f"The key {key_names(keys.ids)} of {source.where} is missing in row {filled[0]}, "
                f"and in {len(filled):,} rows in all, which would belong to no set. Drop those "
                "rows, or fill in their key, for merged cells with .ffill().",
            )
    return keys


def without_empty_rows(sets: Source) -> tuple[Source, Keys]:
    """The table with a row per set, and its keys. Every row that is not empty must have one."""
    keys = sets.read_keys()
    if keys.codes.min(initial=0) >= 0:
        return sets, keys
    is_kept = keys.per_row() >= 0
    is_kept[~is_kept] = ~are_empty(sets.columns.values(), np.flatnonzero(~is_kept))
    sets = sets.take(np.flatnonzero(is_kept))._replace(may_lack_keys=False)
    return sets, sets.read_keys()


def collect(table: Any, is_used: Callable[[str], bool]) -> tuple[Any, list[str]]:
    """Read the columns in use of a lazy table, and name the others. Other values pass through."""
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets is not None and isinstance(table, datasets.Dataset):  # which narwhals does not take
        names = table.schema.names
        table = table.to_table([name for name in names if is_used(name)])
    elif isinstance(lazy := nw.from_native(table, pass_through=True), nw.LazyFrame):
        names = lazy.collect_schema().names()
        used = [name for name in names if is_used(name)]
        # With every name misspelt, the error comes later. DuckDB cannot select no columns.
        table = (lazy.select(used) if used else lazy.head(0)).collect().to_native()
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
    if source.is_bare:
        columns[label] = pd.Series([], dtype=object)
    if label not in columns:
        names = list(dict.fromkeys([*columns, *source.unread]))
        raise ValueError(
            f"{role} {label!r} is not a column of {source.where}, which has {names[:20]}."
            f"{_why_absent(str(label), list(map(str, names))) or hint}"
        )
    return columns[label]


def _why_absent(label: str, names: list[str]) -> str:
    """The cause, where the names show that a file's header was misread."""
    if label.casefold() in (name.strip().casefold() for name in names):
        return " One differs from it only in spaces or case: rename that."
    if any(label in re.split(r"[;,|\t]", name) for name in names):
        return " The file was read with the wrong separator: pass read_csv the right one."
    if any(re.match(r"Unnamed: [1-9]|_duplicated_", name) for name in names):
        return " If the file has a title above its header, let read_csv skip those rows."
    return ""


def keys_by_table(
    by: Any, elements: Any, sets: Any
) -> tuple[dict[str, list[Hashable]], tuple[str, ...] | None]:
    """The columns of each table's key, the sets' own first, and the names of the linked tables."""
    tables = list(elements) if isinstance(elements, Mapping) else [ELEMENTS]
    if not isinstance(by, Mapping):
        return dict.fromkeys(tables, listed_labels(by)), None
    if sets is None or not isinstance(elements, Mapping):
        raise ValueError(
            f"`by` gives a key for each of the tables {list(by)}, so `elements` must be a dict of "
            "tables with those names, and `sets` is required, with a row for each set and all the "
            "keys. For one key, pass `by` as a column or a list of columns."
        )
    keys = {name: listed_labels(key) for name, key in by.items()}
    if set(keys) != set(tables) or not all(keys.values()):
        raise ValueError(
            f"`by` gives keys for the tables {[name for name in keys if keys[name]]}, but "
            f"`elements` has {tables}. Name every table, with the column or columns of its key."
        )
    # The columns of the sets' own key are that key in any order.
    own = next(iter(keys.values()), [])
    linked = tuple(name for name, key in keys.items() if set(key) != set(own))
    return {name: key if name in linked else own for name, key in keys.items()}, linked


def open_elements(
    elements: Any, keys: dict[str, list[Hashable]], time: Any, window: Any, unused: set[Hashable]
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
    timed = [name for name in tables if times[name] is not None]
    windows = window if isinstance(window, Mapping) else dict.fromkeys(tables, window)
    for name, length in window.items() if isinstance(window, Mapping) else ():
        if name not in (tables if length is None else timed):
            raise ValueError(
                f"`window` names the table {name!r}, but the tables with a time are {timed}. "
                "Check the spelling, or give that table a `time`."
            )
    return [
        _open_table(
            table, name, is_named, keys[name], one_label(times[name], "time"), unused
        )._replace(window=windows.get(name))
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
