"""Refusing rows of `sets` that nothing tells apart, or only a cutoff that was not named."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sksets._data.checks.histories import STRAY_SHARE, as_times, row_delays
from sksets._data.checks.refusals import refuse
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import bare_name


def check_candidates(store: Store, keys: list[np.ndarray]) -> None:
    """Sets may share their keys and a cutoff, but then they must differ in a set-level feature.

    `keys` has, for each table, a number for each set's key.
    """
    if not store.ids.duplicated().any():
        return
    traits = [*keys] if store.cutoffs is None else [*keys, store.ids.codes[-1]]
    for field in store.features.fields:
        values = field.read()
        traits += list(values.astype(float).T) if field.kind == "vector" else [values]
    repeated = pd.DataFrame(dict(enumerate(traits))).duplicated().to_numpy()
    if repeated.any():
        raise ValueError(
            f"`sets` has a repeated key{' and cutoff' * (store.cutoffs is not None)} in "
            f"{list(store.ids.names)} whose rows are equal in every "
            f"{'other key and ' * bool(store.linked)}feature, such as "
            f"{store.name_set(repeated.argmax())}. Remove the repeats, for example with "
            "drop_duplicates, or keep a column that tells the candidates apart."
        )


def check_dated_sets(store: Store, keys: list[np.ndarray]) -> None:
    """Without `cutoff`, sets that each happened at a time would hold their future.

    Under one key for all, the repeats of that key give this away. With a key per table it may
    repeat, so look for the sets' time among their columns. It has the name of a column that dates
    the rows, or is a date that none of the `keys` decides, as a customer does a birthday. A key
    that never repeats, such as an order's, decides everything and so shows nothing. And unlike a
    day of joining, the sets' time has rows before it in every table.
    """
    timed = replace(store, tables=tuple(t for t in store.tables if t.time) or store.tables)
    names = {bare_name(table, field) for table in timed.tables for field in table.columns}
    times = {bare_name(table, table.time) for table in timed.tables if table.time}
    by_table = zip(store.table_names, keys, strict=True)
    repeating = {name: own for name, own in by_table if pd.Index(own[own >= 0]).has_duplicates}
    shares_times = any(name in repeating for name in timed.table_names)

    def is_free(date: Field) -> bool:
        n_dates = (pd.Series(date.read()).groupby(own).nunique() for own in repeating.values())
        return shares_times and all(own.max() > 1 for own in n_dates)

    for field in map(as_times, store.features.fields):
        is_dating = field.kind == "datetime" and (field.name in names or is_free(field))
        delays = row_delays(timed, field) if is_dating or field.name in times else []
        has_past = all(np.mean(own < 0) > STRAY_SHARE for own in delays)
        if has_past and any(np.mean(own >= 0) > STRAY_SHARE for own in delays):
            refuse(
                "unused_cutoff",
                f"Column {field.name!r} of `sets` seems to say when each set happened, but the "
                "sets hold the rows after it too, and so their future. Pass "
                f"cutoff={field.name!r}, with `time`.",
            )
