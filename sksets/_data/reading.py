"""The doors through which input reaches an estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.alignment import align, align_keys
from sksets._data.checks.filler_rows import check_padding, check_totals
from sksets._data.checks.guards import find_ids, warn_of_unique_levels
from sksets._data.checks.histories import check_late_dates
from sksets._data.checks.refusals import CHECKS, allowing
from sksets._data.checks.schema import Schema, as_category, describe
from sksets._data.checks.values import check_values
from sksets._data.drift.report import (
    TRANSFORM_INPUT,
    Coordinates,
    check_drift,
    check_sizes,
    drift_frame,
)
from sksets._data.drift.samples import table_keys
from sksets._data.drift.summary import summarise
from sksets._data.parsing.features import parse_for_fit
from sksets._data.parsing.formats import PERSONAL, UNREAD
from sksets._data.parsing.levels import fold_for_fit
from sksets._data.readers.inputs import Reading
from sksets._data.set_array import column_positions, read_sets
from sksets._data.store.field import missing_field
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.words import check_text_length, text_columns


def read_for_fit(
    X: Any,
    *,
    categorical_features: Any = None,
    text_features: Any = None,
    coordinates: Any = None,
    owner: str,
    guard: bool = True,
) -> tuple[Store, Schema]:
    """Convert and check training input, and describe it for :func:`read_for_predict`.

    With ``guard=False``, the columns are neither parsed nor checked, for a step whose job may be to
    mend them.
    """
    store = _read(X, "warn", owner)
    if not store.stored_columns:
        raise ValueError(
            f"Found array with 0 feature(s) (shape=({len(store)}, 0)) while a minimum of 1 is "
            f"required by {owner}. Give the elements at least one column."
        )
    if store.cutoffs is not None:
        # Where these sets see no value in a column, only later rows can have given it its kind.
        blank = {f.name for t in store.all_tables for f in t.fields if t.is_blank(f)}
        store = store.with_columns(
            [
                (t, missing_field(f.name, "number", t.n_rows) if f.name in blank else f)
                for t, f in store.columns
            ]
        )
    chosen = _chosen_names(categorical_features, "categorical_features", store)
    for table, field in store.columns:
        if field.name in chosen and (field is table.time or field.kind == "vector"):
            what = "the time of its table" if field is table.time else "a column of vectors"
            raise ValueError(
                f"categorical_features names {field.name!r}, which is {what}. Leave it out of "
                "categorical_features, and add a column of its own for any category in it."
            )
    if not guard:
        return store, describe(store, {})

    # Parse the text that holds other values. What is left of it is words, or categories.
    is_auto = isinstance(text_features, str) and text_features == "auto"
    words = set() if is_auto else _chosen_names(text_features, "text_features", store)
    store, formats = parse_for_fit(store, exempt=chosen | words)
    store = _mark_text(store, text_columns(store) - chosen if is_auto else words)
    check_text_length(store, [field.name for _, field in store.columns if field.is_text])
    check_late_dates(store, formats)  # group_sets has checked those that came as dates
    check_padding(store)
    check_totals(store)

    # Numbers that identify things are categories, or are not read. What a key is matched with is
    # always read, even where it looks like a row number.
    chosen |= {f.name for key in store.features.keys for _, f in store.matched_with(key.name)}
    may_have_points = len(store.tables) == 1 and not store.is_history  # else the fit says why not
    points = _chosen_names(coordinates if may_have_points else None, "coordinates", store)
    keys = table_keys(store)
    naming, unread = find_ids(store, keys[FEATURES], exempt=chosen | points)
    declared = {f.name: f.kind for _, f in store.columns if f.name in chosen | naming}
    columns = []
    for table, field in store.columns:
        if field.name in unread:
            field, formats[field.name] = missing_field(field.name, "number", table.n_rows), UNREAD
        columns.append((table, as_category(table, field, {}) if field.name in declared else field))

    store, of_categories, shown = fold_for_fit(store.with_columns(columns), keys)
    hashed = {name for name, own in of_categories.items() if own.kind == PERSONAL}
    warn_of_unique_levels(store, keys[FEATURES], exempt={*declared, *hashed})
    schema = replace(describe(store, declared), formats=formats | of_categories, shown=shown)
    return align_keys(store, schema, owner), replace(schema, summaries=summarise(store, keys))


def read_for_predict(
    X: Any,
    schema: Schema,
    *,
    owner: str,
    name: str | None = "X",
    sizes: list[int] | None = None,
    leans_on_size: bool = False,
    frame: Coordinates | None = None,
) -> Store:
    """Convert input to the columns that fit saw, in their order, or refuse it.

    Values unlike those that fit saw are told of as `name`, unless that is None. So are
    sets far outside the `sizes`, which are the least and the most of fit. A model with
    coordinates passes their `frame`.
    """
    store = _read(X, "flat" if schema.flat else "sets", owner)
    try:
        store = align(store, schema, owner)
    except ValueError as error:
        if name != "X_val":
            raise
        raise ValueError(f"X_val does not match X. {error} {TRANSFORM_INPUT}") from None
    if name is not None and schema.summaries:
        if sizes != [store.sizes[0]] * 2:  # else training may have been padded alike
            check_padding(store)
        check_text_length(store, schema.texts)
        check_drift(store, schema, name, frame)
    if sizes is not None:
        check_sizes(store, sizes, leans_on_size)
    return store


@allowing(CHECKS)
def drift_table(
    X: Any,
    schema: Schema,
    owner: str,
    predict: Callable[[Store], np.ndarray],
    frame: Coordinates | None = None,
) -> pd.DataFrame:
    """The drift report. `predict` gives what `summarise_predictions` took."""
    if not any(len(seen.extents.edges) for seen in schema.summaries.values()):
        raise ValueError(
            "An older sksets fitted this model, so it holds no record of its training sets to "
            "compare with. Fit it again, and export it again if it is served."
        )
    return drift_frame(read_for_predict(X, schema, owner=owner, name=None), schema, predict, frame)


def _read(X: Any, reading: Reading, owner: str) -> Store:
    store = read_sets(X, reading)
    if store.folder is not None:
        check_values(store)  # a folder's values are not read on loading
    if not len(store):
        raise ValueError(
            f"Found array with 0 sample(s) (shape=(0, {len(store.names)})) while a minimum of 1 "
            f"is required by {owner}. Pass at least one set."
        )
    return store


def _mark_text(store: Store, chosen: set[str]) -> Store:
    for table, field in store.columns:
        if field.name in chosen and field.kind != "category" and not table.is_blank(field):
            raise ValueError(
                f"text_features names {field.name!r}, which holds {field.describe()}. Name only "
                "columns of strings."
            )
    marked = [(t, f._replace(is_text=True) if f.name in chosen else f) for t, f in store.columns]
    return store.with_columns(marked) if chosen else store


def _chosen_names(chosen: Any, parameter: str, store: Store) -> set[str]:
    if chosen is None:
        return set()
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise TypeError(
            f"{parameter} is {chosen!r}. Pass a list of names, a list of positions or a "
            "boolean mask."
        )
    try:
        return {store.names[j] for j in column_positions(store, list(chosen))}
    except LookupError as error:
        raise ValueError(f"{parameter} does not fit the columns of X. {error.args[0]}") from None
