"""From long tables, and a table with one row per set, to X and y."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import product
from typing import Any, overload

import numpy as np
import pandas as pd

from sksets._data.checks.candidates import check_candidates, check_dated_sets
from sksets._data.checks.histories import check_cutoff_in_key, check_late_dates, check_unused_cutoff
from sksets._data.checks.refusals import Allow, allowing, refuse
from sksets._data.checks.schema import as_category
from sksets._data.checks.values import check_values
from sksets._data.readers.durations import as_days, check_event_name_among
from sksets._data.readers.frames import (
    column_names,
    index_names,
    row_labels,
    take_values,
    to_series,
)
from sksets._data.readers.joining import Joined, join_tables
from sksets._data.readers.keys import stored_labels
from sksets._data.readers.per_set import read_groups, target_values, value_per_set
from sksets._data.readers.sources import (
    Source,
    find_column,
    is_list,
    keys_by_table,
    listed_labels,
    one_label,
    open_elements,
    open_source,
    without_empty_rows,
)
from sksets._data.readers.vectors import read_any_column
from sksets._data.set_array import SetArray, as_set_array
from sksets._data.store.field import Field, pack
from sksets._data.store.store import ELEMENTS, FEATURES, Store
from sksets._data.store.table import bare_name


@overload
def group_sets(
    elements: Any,
    by: Any,
    *,
    sets: Any = None,
    target: None = None,
    drop: Any = None,
    time: Any = None,
    cutoff: Any = None,
    window: Any = None,
    groups: Any = None,
    allow: Allow = (),
) -> SetArray: ...
@overload
def group_sets(
    elements: Any,
    by: Any,
    *,
    sets: Any = None,
    target: str | int | list[Any],
    drop: Any = None,
    time: Any = None,
    cutoff: Any = None,
    window: Any = None,
    groups: Any = None,
    allow: Allow = (),
) -> tuple[SetArray, np.ndarray]: ...
def group_sets(
    elements: Any,
    by: Any,
    *,
    sets: Any = None,
    target: Any = None,
    drop: Any = None,
    time: Any = None,
    cutoff: Any = None,
    window: Any = None,
    groups: Any = None,
    allow: Allow = (),
) -> SetArray | tuple[SetArray, np.ndarray]:
    """Group the rows of one or several long tables into sets.

    Parameters
    ----------
    elements : table, or dict of tables
        One row per element, in any order. Within a set, elements keep the table's order, or with
        `time` ascend in time. In a dict, each table has its key, and its columns are called
        ``"table.column"``. A table is from pandas, polars or pyarrow. It may also be a polars
        LazyFrame, a DuckDB relation or a pyarrow dataset, of which only the columns in use are
        read. Empty rows are left out.
    by : str, list of str, or dict
        The key columns, which say what set a row belongs to. They are not features. ``7``,
        ``7.0`` and ``"7 "`` are one key.

        A dict gives each named table its own key, which `sets` must have too. The first is the
        sets' own, and gives their ids and default groups. It may repeat, if the sets differ in
        another key, the cutoff or a feature. Another key that is missing in `sets`, or that no row
        has, gives no rows, and rows of keys that no set has are ignored. A key stays a feature of
        the other tables that have a column of its name, and is matched with it. In `drop`, its
        bare name ends the matching, and ``"table.column"`` drops that column. To read one table
        under two keys, pass it twice and rename its key.
    sets : table, default=None
        One row per set, with the same key columns. It fixes the order of the sets and keeps
        those without elements, and its other columns become set-level features. Without it,
        sets come in order of first appearance.
    target : str or list of str, default=None
        Columns of any table to return as ``y``. They are not features.
    drop : str or list of str, default=None
        Columns of any table to leave out. A time that is left out still dates its rows.
    time : str or dict, default=None
        The column that dates each row, with timestamps or numbers, which may be text or codes such
        as 20240615. A dict names it for each table, with None for a table that has none. Models
        read a row's age, not its date.
    cutoff : str, timestamp or number, default=None
        A column of `sets`, or one moment for all. A set holds its key's rows strictly before it,
        so `sets` may have a key at many cutoffs. A row that has only a date is hidden until its day
        ends. Rows of other keys, or of none, are ignored. Without `sets`, the keys seen before the
        cutoff become the sets. Rows of `sets` with one key and cutoff are *candidates*, which share
        their history and must differ in a feature. A category or an integer with the name of one
        in a named table is matched with that table's rows.
    window : str, timedelta, pandas.DateOffset, number or dict, default=None
        Keep only the rows at or after cutoff minus window, such as ``"365D"``. A dict gives it for
        some tables, and the others keep all their rows.
    groups : str, default=None
        A column that says which sets belong together, and so are never split between training
        and validation. It is no feature. With `cutoff`, or a dict as `by`, it defaults to the
        sets' key.
    allow : str or list of str, default=()
        The checks whose :class:`DataError` is not raised.

    Returns
    -------
    X : SetArray
        The sets, with their keys, and any cutoffs, in ``X.ids``.
    y : ndarray of shape (n_sets,) or (n_sets, n_targets)
        Only when ``target`` is given. It is 2-D when ``target`` is a list, and timedeltas are then
        in days.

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
    >>> orders["at"] = pd.to_datetime(["2024-01-05", "2024-02-10", "2024-03-20"])
    >>> X = group_sets({"orders": orders}, by="customer", time="at", cutoff="2024-03-01")
    >>> X.columns, X.sizes.tolist()
    (['orders.amount', 'orders.at'], [1, 1])

    An offer has its customer's orders, the last 30 days of its product's, and a row of a look-up
    table.

    >>> orders["product"] = ["tea", "jam", "jam"]
    >>> products = pd.DataFrame({"product": ["tea", "jam"], "price": [2.5, 4.0]})
    >>> offers = pd.DataFrame({"customer": "bo", "product": ["tea", "jam", "new"]})
    >>> X = group_sets(
    ...     {"bought": orders, "sold": orders, "product": products},
    ...     by={"bought": "customer", "sold": "product", "product": "product"},
    ...     sets=offers,
    ...     time={"bought": "at", "sold": "at", "product": None},
    ...     cutoff="2024-04-01",
    ...     window={"sold": "30D"},
    ... )
    >>> [X.table(name).sizes.tolist() for name in X.tables]
    [[2, 2, 2], [0, 1, 0], [1, 1, 0]]
    """
    keys, linked = keys_by_table(by, elements, sets)
    own_key = next(iter(keys.values()), [])
    all_keys = list(dict.fromkeys(label for key in keys.values() for label in key))
    targets, dropped = listed_labels(target), listed_labels(drop)
    if target is not None and not targets:
        raise ValueError("`target` is empty. Name at least one column.")
    cutoff, groups = one_label(cutoff, "cutoff"), one_label(groups, "groups")
    # Open the tables, and read of a lazy one only what is used.
    unused = set(dropped) - {*all_keys, *targets, cutoff, groups}
    sources = open_elements(elements, keys, time, window, unused)
    with allowing(allow):
        set_source, set_keys = None, None
        if sets is not None:
            set_source = open_source(sets, FEATURES, "`sets`", own_key, lambda n: n not in unused)
            for label in {cutoff, groups} & set(index_names(set_source.native)):
                find_column(set_source, label, "The column")  # which makes that level a column
            set_source, set_keys = without_empty_rows(set_source)
        everything = [*sources, *([set_source] if set_source else [])]
        _check_known(targets, "target", everything)
        if not any(source.is_bare for source in sources):  # which may have had any column
            _check_known(dropped, "drop", everything)
        _check_cutting(sources, set_source, own_key, targets, cutoff)
        _check_targets_are_no_keys(targets, {name: keys[name] for name in linked or ()})

        # The keys and times alone decide which rows each set holds. Only then are features read.
        store, joined = join_tables(sources, set_source, set_keys, cutoff, linked)
        # A key is left out only of the table that it keys. Other groups are left out of all.
        grouping = [] if groups is None or groups in all_keys else [groups]
        excluded = {*all_keys, *grouping, *targets, *dropped}
        excluded |= {f"{s.name}.{label}" for s in sources for label in (*s.keys, *grouping)}
        excluded |= _copies_of_targets(targets, sources, cutoff)
        store = check_values(_with_features(store, joined, set_source, excluded, cutoff))
        store = _with_keys(store, set_source, [k for k in all_keys if k not in targets + dropped])
        if groups is not None:
            values = _per_set(groups, "group", store, joined, set_source)
            store = replace(store, groups=read_groups(values, len(store), groups))

        if cutoff is None:
            _check_uncut(store, joined, set_source, excluded, {*dropped, *all_keys} - {*own_key})
        elif set_source is None or cutoff not in set_source.columns:
            check_unused_cutoff(store)
        if store.shares_rows:
            check_candidates(store, [table.set_codes for table in joined])
        check_late_dates(store, store.names)
        y = [target_values(_per_set(own, "target", store, joined, set_source)) for own in targets]
        check_event_name_among(targets, y)
    if target is None:
        return as_set_array(store)
    if not is_list(target):
        return as_set_array(store), y[0]
    # Beside a timedelta, NumPy would turn an event flag into one too.
    y = [as_days(own, "The target") if own.dtype.kind == "m" else own for own in y]
    return as_set_array(store), np.column_stack(y)


def group_with_order(table: Any, keys: list[Hashable]) -> tuple[Store, np.ndarray | None]:
    """The sets of one long table, and each element's position in it, unless they are in order."""
    source = open_source(table, ELEMENTS, "X", keys, lambda _: True)
    store, joined = join_tables([source._replace(may_lack_keys=False)])  # each row has an output
    return check_values(_with_features(store, joined, None, set(keys), None)), joined[0].order


def _check_known(labels: list[Hashable], argument: str, sources: list[Source]) -> None:
    columns = {label: None for source in sources for label in (*source.columns, *source.unread)}
    unknown = [label for label in labels if label not in columns]
    if unknown:
        raise ValueError(
            f"`{argument}` names {unknown}, but the columns are {list(columns)[:20]}. "
            "Check the spelling."
        )


def _check_targets_are_no_keys(targets: list[Hashable], keys: dict[str, list[Hashable]]) -> None:
    leaks = [(name, label) for name, key in keys.items() for label in key if label in targets]
    for name, label in leaks:
        refuse(
            "target_leak",
            f"The target {label!r} is the key of the table {name!r}, so a set's rows there would "
            "give it away. Leave that table out, or give `sets` a row for each candidate, with a "
            "target that says whether it was the one.",
        )


def _check_uncut(
    store: Store,
    joined: list[Joined],
    sets: Source | None,
    excluded: set[Hashable],
    hidden: set[Hashable],
) -> None:
    """Look for a cutoff that was not passed. Among the `hidden` columns, it cuts nothing either."""
    check_cutoff_in_key(store)
    times = {bare_name(t, t.time) for t in store.tables if t.time and store.shares_rows}
    if store.is_history and (suspects := hidden & {"cutoff", *times}):
        store = _with_features(store, joined, sets, excluded - suspects, None)
    check_unused_cutoff(store)
    if store.shares_rows:
        check_dated_sets(store, [table.set_codes for table in joined])


def _check_cutting(
    sources: list[Source],
    sets: Source | None,
    keys: list[Hashable],
    targets: list[Hashable],
    cutoff: Any,
) -> None:
    if cutoff is None:
        if any(source.window is not None for source in sources):
            raise ValueError("`window` counts back from a cutoff. Pass `time` and `cutoff` too.")
        return
    timed = [source for source in sources if source.time is not None]
    if not timed:
        raise ValueError("`cutoff` needs `time`. Name the column that dates each row.")
    if cutoff in keys:
        raise ValueError(f"The cutoff {cutoff!r} is also in `by`. Take it out of `by`.")
    for source, label in product(timed, targets):
        if label in source.columns and (sets is None or label not in sets.columns):
            raise ValueError(
                f"The target {label!r} is a column of {source.where}, whose rows are cut at the "
                "cutoff, so it would describe the past. Put the target in `sets`, for example with "
                "sksets.future_targets."
            )


def _copies_of_targets(
    targets: list[Hashable], sources: list[Source], cutoff: Any
) -> set[Hashable]:
    """The targets' namesakes in named tables. In a table that is cut, those are only the past."""
    bare = {str(label).removeprefix(f"{source.name}.") for label in targets for source in sources}
    uncut = [source for source in sources if cutoff is None or source.time is None]
    return {f"{source.name}.{name}" for source in uncut for name in bare}


def _with_features(
    store: Store, joined: list[Joined], sets: Source | None, excluded: set[Hashable], cutoff: Any
) -> Store:
    """Copy the columns of each table into the order of the join."""
    sources = [own.source for own in joined if not own.source.is_bare]
    labels = [label for source in sources for label in source.columns if label not in excluded]
    features = [k for k in sets.columns if k not in excluded and k != cutoff] if sets else []
    shared = sorted(set(labels) & set(features), key=labels.index)
    if shared:
        raise ValueError(
            f"Both `elements` and `sets` have the columns {shared}. Rename or remove them in one "
            "table, or leave them out with `drop`. To match a candidate in `sets` with the rows "
            "that equal it, name the table, as in {'orders': orders}."
        )
    names, named = column_names(labels + features, always_named=len(joined) > 1 or store.is_history)

    def read(source: Source, chosen: list[Hashable], rows: np.ndarray | None = None) -> list[Field]:
        own = set(chosen) & set(source.columns) - {source.time}
        columns = ((source.columns[label], name) for label, name in names.items() if label in own)
        return [read_any_column(c if rows is None else take_values(c, rows), n) for c, n in columns]

    tables = []
    for table, (source, _, order, *_) in zip(store.tables, joined, strict=True):
        if cutoff is None and table.n_rows == len(source.native):
            fields = tuple(pack(read(source, labels), order))
        else:  # rows that no set can see must not even decide a column's type
            fields = tuple(pack(read(source, labels, order)))
        tables.append(replace(table, fields=fields, labels=stored_labels(source.native, order)))
    index = row_labels(sets and sets.native)
    return replace(
        store,
        tables=tuple(tables),
        features=replace(store.features, fields=tuple(pack(read(sets, features)) if sets else ())),
        names=tuple(names.values()),
        named=named,
        lineage=(index.to_numpy(),) if index is not None and index.dtype.kind == "i" else (),
    )


def _with_keys(store: Store, sets: Source | None, labels: list[Hashable]) -> Store:
    """Keep the keys that a table has as a feature, as categories, to be matched with it."""
    matched = [label for label in labels if store.matched_with(str(label))]
    keys = [read_any_column(sets.columns[label], str(label)) for label in matched] if sets else []
    naming = (key for key in keys if key.kind in ("category", "number"))
    return store.with_keys(pack([as_category(store.features, key, {}) for key in naming]))


def _per_set(
    label: Hashable, role: str, store: Store, joined: list[Joined], sets: Source | None
) -> pd.Series:
    """A column of `sets` or of the key, or else of the first table that has it."""
    if sets is not None and label in sets.columns:
        return to_series(sets.columns[label])
    if label in joined[0].source.keys:
        return store.ids.get_level_values(list(joined[0].source.keys).index(label)).to_series()
    for table in joined:
        own = label if label in table.source.columns else f"{table.source.name}.{label}"
        if own in table.source.columns:
            column = to_series(table.source.columns[own])
            return value_per_set(column, f"{role} {own!r}", store, table.by_key, table.key_order)
    raise ValueError(f"`groups` names {label!r}, which is no table's column. Check the spelling.")
