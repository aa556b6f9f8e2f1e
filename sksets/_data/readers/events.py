"""The tables that a user passes to future_targets: their keys, their times and what they count."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import get_pyarrow

from sksets._data.checks.refusals import refuse
from sksets._data.parsing.texts import Texts, parse_exactly
from sksets._data.readers.columns import read_column
from sksets._data.readers.frames import index_names, to_series
from sksets._data.readers.keys import Keys
from sksets._data.readers.sources import Source, element_keys, find_column, one_label, open_source
from sksets._data.readers.times import as_index, read_times, with_codes_read
from sksets._data.store.export import show_value
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS, describe_table
from sksets._data.store.times import DAY

_AGGREGATES = ("any", "count", "sum", "mean", "max", "time_to_event")
OF_ROWS = ("any", "count", "time_to_event")  # these need no numbers


class Events(NamedTuple):
    """The rows of a table that have a key."""

    source: Source
    keys: Keys
    time: Field  # empty if the source has no time


def open_events(
    elements: Any, among: Any, by: list[Hashable], time: Any, column: Any
) -> tuple[list[Events], list[Events]]:
    """The tables of `elements`, and `among` if there is one."""
    tables = elements if isinstance(elements, Mapping) else {ELEMENTS: elements}
    times = time if isinstance(time, Mapping) else dict.fromkeys(tables, one_label(time, "time"))
    if not tables or any(one_label(times.get(name), "time") is None for name in tables):
        raise ValueError(
            f"`elements` has the tables {list(tables)}, and `time` is {time!r}. Pass at least one "
            "table, and name the time of each. Rows with no time cannot count towards a label."
        )
    events = [_open(table, name, by, [times[name]], column) for name, table in tables.items()]
    return events, [] if among is None else [_open(among, None, by, [*times.values()], None)]


def _open(
    table: Any, name: str | None, by: list[Hashable], times: list[Any], column: Any
) -> Events:
    """With no `name` it is `among`, whose time is the first of the `times` that it has, if any."""
    where = "`among`" if name is None else describe_table(name)
    if (arrow := get_pyarrow()) and isinstance(table, arrow.RecordBatch):
        table = arrow.table(table)  # narwhals, which makes the result, takes no batches
    source = open_source(table, name or ELEMENTS, where, by, [*times, column].__contains__)
    present = [*source.columns, *index_names(source.native)]
    time = next((label for label in times if label in present or name is not None), None)
    if time is None:  # `check_undated` needs the other columns, which a lazy table has left unread
        source = open_source(table, ELEMENTS, where, by, lambda _: True)
    keys = element_keys(source, has_cutoff=True)
    if (codes := keys.per_row()).min(initial=0) < 0:
        source, keys = source.take(np.flatnonzero(codes >= 0)), Keys(keys.ids, codes[codes >= 0])
    given = pd.Series([]) if time is None else find_column(source, time, "The time")
    shown = str(time) if source.name == ELEMENTS else f"{name}.{time}"
    return Events(source._replace(time=time), keys, read_times(given, shown, where))


def check_undated(among: Events, time: Hashable, cutoffs: Field) -> None:
    """Refuse an `among` that seems to have its time under another name.

    That would label keys before they were first seen, which only times after a cutoff can show. Any
    column of dates may be the time. Numbers are more often a price or a rank, so they are suspect
    only if the keys repeat, as they do in a table of events.
    """
    source, late = among.source, []
    for label in (label for label in source.columns if label not in source.keys):
        with suppress(ValueError, TypeError):  # it holds no times, or none like the cutoffs
            field = read_times(to_series(source.columns[label]).dropna(), str(label), source.where)
            if with_codes_read(field).read().max() > cutoffs.read()[0]:
                late.append(label)
    if late and (cutoffs.kind == "datetime" or len(among.keys.ids) < len(source.native)):
        refuse(
            "late_dates",
            f"`among` has no column {time!r}, so each of its keys would get a label at every "
            f"cutoff. But its column {late[0]!r} has times after the cutoff "
            f"{show_value(as_index(cutoffs)[0])}. If that says when a key was seen, rename it to "
            f"{time!r}. Otherwise pass only the key columns.",
        )


def read_values(source: Source, column: Hashable | None, agg: str) -> Field:
    """A float for each row, which is NaN where the row does not count."""
    if agg not in _AGGREGATES:
        raise ValueError(f"`agg` is {agg!r}. Choose one of {list(_AGGREGATES)}.")
    if column is None:
        if agg not in OF_ROWS:
            raise ValueError(f"agg={agg!r} needs `column`. Name the numbers to aggregate.")
        return read_column(np.ones(len(source.native)), "")
    series = to_series(find_column(source, column, "`column`", " Every table needs it."))
    series = series.astype(object) if series.dtype == "category" else series
    field = parse_exactly(read_column(series, str(column)), source.where)
    if field.kind in ("number", "duration"):
        unit = DAY if field.kind == "duration" else 1
        return read_column(field.read().astype(np.float64) / unit, field.name)
    if agg not in OF_ROWS:
        raise ValueError(
            f"Column {column!r} of {source.where} holds {field.describe()}, but agg={agg!r} needs "
            "numbers. Convert it, for example with pandas.to_numeric."
        )
    is_marked = _marked(field, source.where) if field.kind == "category" else ~field.is_missing()
    return read_column(np.where(is_marked, 1.0, np.nan), field.name)


def _marked(field: Field, where: str) -> np.ndarray:
    """The rows that have a word. Only one word beside gaps plainly marks the events."""
    words = Texts.of(field, np.ones(len(field.levels), int))
    is_marked = np.isin(field.read(), words.codes)
    if len(set(words.texts)) > 1 or is_marked.all():
        refuse(
            "text_events",
            f"Column {field.name!r} of {where} holds text, such as {words.texts[:3]}, and every "
            "row that has any would count as an event. Make it a boolean, for example with "
            f".eq({words.texts[-1]!r}) or .notna().",
        )
    return is_marked
