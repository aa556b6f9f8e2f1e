"""Holding later input to what fit saw."""

from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from sksets._data.checks.refusals import refuse
from sksets._data.checks.schema import Column, Schema, as_category
from sksets._data.checks.warning import warn_of_data
from sksets._data.parsing.features import parse_as_fitted
from sksets._data.parsing.formats import UNREAD
from sksets._data.parsing.levels import fold
from sksets._data.readers.frames import STORED_INDEX
from sksets._data.readers.inputs import ONE_SET_OR_LONG_TABLE
from sksets._data.readers.lengths import show_length
from sksets._data.store.field import Field, Kind, missing_field
from sksets._data.store.store import ELEMENTS, FEATURES, Store, describe_table
from sksets._data.store.table import Table

_ONE_SET = "To take one set from a SetArray with its set-level features, use X[[i]], not [X[i]]."
_PROBE = (
    "To pass one set, put it in a list: [X]. If a tool such as MAPIE is probing the model with a "
    "row of zeros, wrap the model as the manual's page on pipelines shows."
)


def align(store: Store, schema: Schema, owner: str) -> Store:
    """Return the store with the schema's columns, in its order, or refuse it.

    First the tables and their times must agree. Then each of fit's columns is found, by its name or
    else by its position, and is given the kind that it had. Last come the keys that are matched.
    """
    if len(store.names) < len(schema.columns):
        store = _complete_empty_tables(store, schema)
    store = _align_tables(store, schema, owner)
    if len(store.names) < len(schema.columns):
        store = _with_unread_columns(store, schema)
    could_hide_columns = store.table_names == (ELEMENTS,) and not schema.times
    if could_hide_columns and not schema.flat and (store.flat or not store.tables[0].n_rows):
        store = _complete_empty_sets(store, schema)
    if store.flat and not schema.flat:
        is_probe = len(store) == 1 and not store.named and not store.tables[0].read().numbers.any()
        raise ValueError(
            f"X is a flat table of shape {(len(store), len(store.names))}, but {owner} was "
            f"fitted on sets. {_PROBE if is_probe else ONE_SET_OR_LONG_TABLE}"
        )
    found = _match_columns(store, schema, owner)
    tables, columns = {table.name: table for table in store.all_tables}, []
    once = cache(store.each_row_once)
    for (table, field), column in zip(found, schema.columns, strict=True):
        home, written = tables[column.table], schema.formats.get(column.name)
        if written == UNREAD:
            field = missing_field(column.name, column.kind, table.n_rows)
        is_parsed = column.kind in ("number", "datetime", "duration")
        if is_parsed and field.kind != column.kind and column.name not in schema.blank:
            field = parse_as_fitted(field, once(table), column.kind, written)
        field = _conform(table, once(table), field, home, column, schema, owner)
        if written and field.kind == "category":
            field = fold(field, once(home), written)
        columns.append((home, field))
    return align_keys(replace(store.with_columns(columns), named=schema.named), schema, owner)


def align_keys(store: Store, schema: Schema, owner: str) -> Store:
    """The keys that fit matched, in its order, and spelt as the columns that they are matched with.

    The store's columns must be those of the schema already.
    """
    given, keys = {key.name: key for key in store.features.keys}, []
    for name in schema.keys:
        matched = store.matched_with(name)
        # A request's table with no rows may have had no columns, and then showed no need of it.
        if name not in given and not all(t.is_blank(f) for t, f in matched):
            raise ValueError(
                f"X has no key {name!r} to match with the column {matched[0][1].name!r}, but it "
                f"had one when {owner} was fitted. Call group_sets with the same `by` and `drop` "
                "as for fit."
            )
        key = given.get(name, missing_field(name, "category", store.features.n_rows))
        # Columns of one name are all folded in one way.
        formats = [schema.formats.get(f.name) for _, f in matched if f.kind == "category"]
        keys.append(fold(key, store.features, formats[0]) if formats and formats[0] else key)
    return replace(store, features=replace(store.features, keys=tuple(keys)))


def _complete_empty_tables(store: Store, schema: Schema) -> Store:
    """A request's table with no rows may have no columns either, as `pandas.DataFrame([])`."""
    tables, columns = list(store.all_tables), list(store.columns)
    for place, table in enumerate(store.tables):
        if table.n_rows or table.fields or (table.name == ELEMENTS and not schema.times):
            continue
        own = {
            c.name: missing_field(c.name, c.kind, 0)
            for c in schema.columns
            if c.table == table.name
        }
        if table.name in schema.times:
            name, kind = schema.times[table.name]
            time = missing_field(name, cast(Kind, kind), 0, zone=schema.zones.get(name))
            tables[place] = replace(table, time=time)
            own |= {name: time} if name in own else {}
        columns = [(t, f) for t, f in columns if t is not table]
        columns += [(table, field) for field in own.values()]
    return store.with_tables(tables).with_columns(columns)


def _with_unread_columns(store: Store, schema: Schema) -> Store:
    """A row number need not be there. Nor is pandas' stored index ever read from Arrow."""
    tables, columns = {table.name: table for table in store.all_tables}, list(store.columns)
    for place, (name, kind, table) in enumerate(schema.columns):
        is_index = STORED_INDEX.fullmatch(name.rpartition(".")[2])
        is_unread = store.named and schema.formats.get(name) == UNREAD
        if (is_index or is_unread) and name not in store.names:
            columns.insert(place, (tables[table], missing_field(name, kind, tables[table].n_rows)))
    return store.with_columns(columns)


def _align_tables(store: Store, schema: Schema, owner: str) -> Store:
    """Return the store with the tables in the schema's order, or refuse other tables or times."""
    times = {table.name: [table.time.name] for table in store.tables if table.time}
    given = _how_built(store.table_names, store.cutoffs is not None, times, store.window, schema)
    fitted = _how_built(schema.tables, schema.has_cutoffs, schema.times, schema.window, schema)
    for now, then in zip(given, fitted, strict=True):
        if now != then:
            raise ValueError(
                f"X was built {now}, but {owner} was fitted {then}. Call group_sets with the same "
                "tables, even empty ones, and the same arguments as for fit. Where that had a "
                "`cutoff`, today's sets take today as theirs. Select a single set as X[[i]]."
            )
    tables = {table.name: table for table in store.tables}
    return replace(
        store, tables=tuple(_align_time(tables[n], schema, owner) for n in schema.tables)
    )


def _how_built(
    tables: tuple[str, ...], has_cutoffs: bool, times: dict, window: dict | None, schema: Schema
) -> list[str]:
    """The arguments of group_sets that must not change, in words."""
    return [
        "with one unnamed table" if tables == (ELEMENTS,) else f"with the tables {sorted(tables)}",
        "with `cutoff`" if has_cutoffs else "without `cutoff`",
        *(
            f"so that in {describe_table(name)}, `time` is {times.get(name, [None])[0]!r}"
            for name in sorted(tables)
        ),
        f"with window={_show_window(window or {}, times, schema.has_dates)}",
    ]


def _show_window(window: dict[str, float], times: dict, has_dates: bool) -> str:
    """As a user would write it: one length, unless the tables differ."""
    shown = {name: show_length(own) if has_dates else str(own) for name, own in window.items()}
    if not shown or (shown.keys() == times.keys() and len(set(shown.values())) == 1):
        return next(iter(shown.values()), "None")
    return "{" + ", ".join(f"{name!r}: {shown[name]}" for name in sorted(shown)) + "}"


def _align_time(table: Table, schema: Schema, owner: str) -> Table:
    """A time takes its zone from fit. With no rows, its kind was a guess, and it takes that too."""
    if table.time is None:
        return table
    name, kind = schema.times[table.name]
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


def _complete_empty_sets(store: Store, schema: Schema) -> Store:
    """Give sets that are all empty the element columns that their input could not show.

    In a pandas frame, lists that are all None look like a flat table, and lists that are all
    empty hide the fields of their structs.
    """
    set_names = {column.name for column in schema.columns if column.table == FEATURES}
    features = {
        field.name: field
        for table, field in store.columns
        if table is store.features or (store.flat and field.name in set_names)
    }
    others = [field for _, field in store.columns if field.name not in features]
    may_be_lists = not store.flat or (store.named and others)
    if not may_be_lists or features.keys() != set_names or any(f.source != "blank" for f in others):
        return store
    empty = Table.from_sizes(ELEMENTS, (), np.zeros(len(store), int))
    columns = [
        (store.features, features[c.name])
        if c.table == FEATURES
        else (empty, missing_field(c.name, "number", 0))
        for c in schema.columns
    ]
    return replace(store, tables=(empty,), flat=False).with_columns(columns)


def _match_columns(store: Store, schema: Schema, owner: str) -> list[tuple[Table, Field]]:
    names, given = [column.name for column in schema.columns], list(store.names)
    # scikit-learn's convention for flat tables is to refuse another order.
    if given == names or (store.named and set(given) == set(names) and not store.flat):
        by_name = dict(zip(given, store.columns, strict=True))
        return [by_name[name] for name in names]
    if store.named and (schema.named or set(given) == set(names)):
        raise ValueError(_name_mismatch(given, names))
    if len(given) != len(names):
        hint = (
            " Give every element the columns that fit saw. If X is one set, put it in a list: [X]."
        )
        raise ValueError(
            f"X has {len(given)} features, but {owner} is expecting {len(names)} features as "
            f"input.{'' if store.flat else hint}"
        )
    if schema.named and len(names) > 1:
        warn_of_data(
            f"X does not have valid feature names, but {owner} was fitted with feature names. "
            "Its columns are read by position."
        )
    return store.columns


def _name_mismatch(given: list[str], names: list[str]) -> str:
    """Word a mismatch as scikit-learn does."""
    message = "The feature names should match those that were passed during fit.\n"
    for title, differing in (
        ("unseen at fit time", sorted(set(given) - set(names))),
        ("seen at fit time, yet now missing", sorted(set(names) - set(given))),
    ):
        if differing:
            shown = differing if len(differing) <= 5 else [*differing[:5], "..."]
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if set(given) == set(names):
        return message + "Feature names must be in the same order as they were in fit.\n"
    return message + "Rename, add or drop columns so that they match."


def _conform(
    table: Table, rows: Table, given: Field, home: Table, column: Column, schema: Schema, owner: str
) -> Field:
    """Return a field of `table` as the fitted `column`, which belongs in the table `home`.

    `rows` is `table` with each row once.
    """
    name, kind = column.name, column.kind
    if given is home.time:
        return given
    if given.name != name:
        given = given._replace(name=name)
    same_table = table is home
    width = schema.widths.get(name, 1)
    zone = schema.zones.get(name)
    # Categories take their spellings from fit, and dates their zone. Numbers may stand for
    # categories, unless those were all words.
    may_stand = given.kind in ("category", schema.declared.get(name))
    may_stand = name not in schema.words if given.kind == "number" else may_stand
    if same_table and kind == "category" and may_stand:
        return as_category(rows, given, schema.spellings.get(name, {}))
    if same_table and (given.kind, given.width, not given.zone) == (kind, width, not zone):
        return given._replace(zone=zone) if zone else given

    fitted = missing_field(name, kind, home.n_rows, zone=zone, width=width)
    if column.table == FEATURES and not (same_table or table.sizes.any()):
        refuse(
            "lost_features",
            f"Column {name!r} was a set-level feature in fit, but these sets hold it among their "
            f"elements and have none, so it would be read as missing. {_ONE_SET}",
        )
    if rows.is_blank(given) or (same_table and name in schema.blank):
        return fitted
    if not same_table:
        is_now, was = (
            "a set-level feature" if t.name == FEATURES else "a column of the elements"
            for t in (table, home)
        )
        raise ValueError(
            f"Column {name!r} is {is_now}, but it was {was} "
            f"when {owner} was fitted. Build X in the same way as for fit. {_ONE_SET}"
        )
    raise ValueError(
        f"Column {name!r} holds {given.describe()}, but it held {fitted.describe()} when {owner} "
        "was fitted. Convert it to that type."
    )
