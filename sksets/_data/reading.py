"""The doors through which input reaches an estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.alignment import align
from sksets._data.checks.filler_rows import check_padding, check_totals
from sksets._data.checks.guards import check_columns
from sksets._data.checks.schema import Schema, as_category, describe
from sksets._data.checks.values import check_values
from sksets._data.checks.warning import warn_of_data
from sksets._data.drift.report import TRANSFORM_INPUT, check_drift, check_sizes, drift_frame
from sksets._data.drift.summary import summarise
from sksets._data.readers.inputs import Reading
from sksets._data.set_array import column_positions, read_sets
from sksets._data.store.field import missing_field
from sksets._data.store.store import Store
from sksets._data.store.words import text_columns


def read_for_fit(
    X: Any,
    *,
    categorical_features: Any = None,
    text_features: Any = None,
    owner: str,
    guard: bool = True,
    ids_as_categories: bool = False,
) -> tuple[Store, Schema]:
    """Convert and check training input, and describe it for :func:`read_for_predict`.

    ``guard=False`` skips the warnings, now and later, for a step whose job may be to fix them.
    Repeating integer ids are read as categories with `ids_as_categories`, and else get a warning.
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
    store = _mark_text(store, text_features, chosen)
    if guard:
        naming = check_columns(store, exempt=chosen)
        check_padding(store)
        check_totals(store)
        if ids_as_categories:
            chosen |= naming
        elif naming:
            warn_of_data(
                f"The columns {sorted(naming)} are named like identifiers and repeat, but are read "
                "as numbers. Name them in categorical_features, or rename them."
            )
    declared = {field.name: field.kind for _, field in store.columns if field.name in chosen}
    store = store.with_columns(
        [(t, as_category(t, f, {}) if f.name in chosen else f) for t, f in store.columns]
    )
    return store, replace(describe(store, declared), summaries=summarise(store) if guard else {})


def read_for_predict(
    X: Any, schema: Schema, *, owner: str, name: str | None = "X", sizes: list[int] | None = None
) -> Store:
    """Convert input to the columns that fit saw, in their order, or refuse it.

    Values unlike those that fit saw give a warning about `name`, unless that is None. So do
    sets far outside the `sizes`, which are the least and the most of fit.
    """
    store = _read(X, "flat" if schema.flat else "sets", owner)
    try:
        store = align(store, schema, owner)
    except ValueError as error:
        if name != "X_val":
            raise
        raise ValueError(f"X_val does not match X. {error} {TRANSFORM_INPUT}") from None
    if name is not None and schema.summaries:
        check_drift(store, schema, name)
        check_padding(store)
    if sizes is not None:
        check_sizes(store, sizes)
    return store


def drift_table(
    X: Any, schema: Schema, owner: str, predict: Callable[[Store], np.ndarray]
) -> pd.DataFrame:
    """The drift report. `predict` gives what `summarise_predictions` took."""
    if not any(len(seen.extents.edges) for seen in schema.summaries.values()):
        raise ValueError(
            "An older sksets fitted this model, so it holds no record of its training sets to "
            "compare with. Fit it again, and export it again if it is served."
        )
    return drift_frame(read_for_predict(X, schema, owner=owner, name=None), schema, predict)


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


def _mark_text(store: Store, text_features: Any, categorical: set[str]) -> Store:
    if isinstance(text_features, str) and text_features == "auto":
        chosen = text_columns(store) - categorical
    else:
        chosen = _chosen_names(text_features, "text_features", store)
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
