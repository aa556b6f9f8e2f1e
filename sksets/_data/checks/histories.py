"""Guards on tables, times and cutoffs."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from sksets._data.checks.schema import Schema
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.lengths import show_length
from sksets._data.store.ages import as_moments
from sksets._data.store.field import Field, missing_field
from sksets._data.store.store import ELEMENTS, Store, describe_table
from sksets._data.store.table import Table, rows_per_chunk

_CUTOFF_NAME = re.compile(
    r"cut.?off|(?<![a-z])as.?of|snapshot|(reference|prediction|scoring).?(date|time)", re.I
)
_SAMPLED_ROWS = 100_000
_AS_FOR_FIT = "Call group_sets with the same arguments as for fit."


def warn_of_later_dates(store: Store) -> None:
    """A date after the cutoff shows that a row was changed later, so it can leak the future."""
    if not isinstance(store.cutoffs, pd.DatetimeIndex):
        return
    for table in store.all_tables:
        for field in table.fields_of("datetime"):
            cutoffs = as_moments(store.cutoffs if field.zone else store.cutoffs.tz_localize(None))
            for chunk in table.chunks(rows_per_chunk(1)):
                late = field.read(chunk.positions) > cutoffs[chunk.owners]
                if late.any():
                    warn_of_data(
                        f"Column {field.name!r} of {describe_table(table.name)} holds dates after "
                        f"the cutoff, for example in set "
                        f"{store.name_set(int(chunk.owners[late.argmax()]))}. Unless they were "
                        "known in advance, they leak the future. Leave the column out with `drop`, "
                        "or make it the time of a table of its own."
                    )
                    break


def warn_of_cutoff_in_key(store: Store, keys: list[Hashable]) -> None:
    """A date in the key joins rows to sets, but cuts nothing and never reaches the model."""
    for position, key in enumerate(keys if len(keys) > 1 else ()):
        dates = store.ids.get_level_values(position)
        if isinstance(dates, pd.DatetimeIndex) and (
            _CUTOFF_NAME.search(str(key)) or _rows_come_before(store, as_moments(dates))
        ):
            warn_of_data(
                f"The date column {key!r} of `sets` looks like a cutoff, but it is in `by`, where "
                "it removes no later rows and never reaches the model. Take it out of `by`, and "
                f"pass time=<the rows' date column> and cutoff={key!r}."
            )


def warn_of_unused_cutoff(store: Store) -> None:
    """For sets with no column as their cutoff. If one was meant, they hold their future too."""
    kinds = {field.kind for table in store.tables for field in table.columns}
    for table, field in store.columns:
        name = field.name.removeprefix(f"{table.name}.")
        if field is table.time or field.kind not in ("datetime", "number"):
            continue
        # A looser name is taken for a cutoff only where it has other times to cut.
        has_times = store.is_history or (field.kind == "datetime" and "datetime" in kinds)
        may_cut = has_times and table is store.features and store.cutoffs is None
        if name.lower() == "cutoff" or (may_cut and _CUTOFF_NAME.search(name)):
            warn_of_data(
                f"Column {field.name!r} of {describe_table(table.name)} looks like a cutoff, but "
                f"it is read as a feature, and no later rows are removed. Pass cutoff={name!r}, "
                "with `time` and that column in `sets`, or rename it."
            )


def _rows_come_before(store: Store, dates: np.ndarray) -> bool:
    # Where the key is the day or the month of its rows, they come after it.
    for table in store.tables:
        for field in (field for field in table.columns if field.kind == "datetime"):
            chunk = next(table.chunks(_SAMPLED_ROWS), None)
            if chunk is not None:
                day_before = dates[chunk.owners] - np.timedelta64(1, "D")
                if np.mean(field.read(chunk.positions) < day_before) > 0.25:
                    return True
    return False


def align_tables(store: Store, schema: Schema, owner: str) -> Store:
    """Return the store with the tables in the schema's order, or refuse other tables or times."""
    if set(store.table_names) != set(schema.tables):
        given, fitted = (
            "one unnamed table" if names == (ELEMENTS,) else f"the tables {list(names)}"
            for names in (store.table_names, schema.tables)
        )
        raise ValueError(
            f"X has {given}, but {owner} was fitted on {fitted}. Give group_sets the same tables, "
            "even empty ones, and select a single set as X[[i]]."
        )
    if (store.cutoffs is not None) != schema.has_cutoffs:
        fix = " To score today, pass today as `cutoff`." if schema.has_cutoffs else ""
        raise ValueError(
            f"X was built {'without' if schema.has_cutoffs else 'with'} `cutoff`, but {owner} was "
            f"fitted {'with' if schema.has_cutoffs else 'without'} one, so the ages of the rows "
            f"would mean something else. {_AS_FOR_FIT}{fix}"
        )
    if len(store.tables) == 1 and not store.is_history and not schema.times:
        return store
    tables = {table.name: table for table in store.tables}
    aligned = tuple(_align_time(tables[name], schema, owner) for name in schema.tables)
    if store.window != schema.window:
        given, fitted = (
            _describe_window(window, schema) for window in (store.window, schema.window)
        )
        raise ValueError(
            f"X was built with window={given}, but {owner} was fitted with window={fitted}. "
            f"{_AS_FOR_FIT}"
        )
    return replace(store, tables=aligned)


def _align_time(table: Table, schema: Schema, owner: str) -> Table:
    name, kind = schema.times.get(table.name, (None, None))
    if (table.time and table.time.name) != name:
        raise ValueError(
            f"In {describe_table(table.name)}, `time` is {table.time and table.time.name!r}, but "
            f"it was {name!r} when {owner} was fitted. {_AS_FOR_FIT}"
        )
    if table.time is None or name is None:
        return table
    fitted: Field = missing_field(
        name, "datetime" if kind == "datetime" else "number", 0, zone=schema.zones.get(name)
    )
    if table.time.describe() == fitted.describe():
        return replace(table, time=table.time._replace(zone=fitted.zone))
    if table.n_rows or schema.has_cutoffs:
        raise ValueError(
            f"The time {name!r} of {describe_table(table.name)} holds {table.time.describe()}, but "
            f"it held {fitted.describe()} when {owner} was fitted. Convert it to that type."
        )
    return replace(table, time=fitted)


def _describe_window(window: float | None, schema: Schema) -> str:
    has_dates = any(kind == "datetime" for _, kind in schema.times.values())
    if window is None or not has_dates:
        return repr(window)
    return show_length(window)


def check_candidates(store: Store) -> None:
    """Sets may share a key and a cutoff, but then they must differ in a set-level feature."""
    assert isinstance(store.ids, pd.MultiIndex)
    traits = list(store.ids.codes)
    if not pd.DataFrame(dict(enumerate(traits))).duplicated().any():
        return
    for field in store.features.fields:
        values = field.read()
        traits += list(values.astype(float).T) if field.kind == "vector" else [values]
    repeated = pd.DataFrame(dict(enumerate(traits))).duplicated().to_numpy()
    if repeated.any():
        raise ValueError(
            f"`sets` has a repeated key and cutoff in {list(store.ids.names)} whose rows are equal "
            f"in every feature, such as {store.name_set(repeated.argmax())}. Remove the repeats, "
            "for example with drop_duplicates, or keep a column that tells the candidates apart."
        )
