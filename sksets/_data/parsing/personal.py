"""Finding the columns that name a person in a table under another key.

A model keeps the levels that two of a table's keys share. But in the table of the shops, two shops
share the address of anybody who went to both. So such a column is read through a hash.
"""

import numpy as np
import pandas as pd

from sksets._data.drift.samples import is_linked
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table, bare_name

_MIN_LEVELS = 10  # fewer are kinds of people
_MAX_SHARERS = 2  # of a level, on average, as in a household
_MAX_CHANGES = 0.1  # the share of a person's further rows that bring another level


def personal_names(store: Store, keys: dict[str, np.ndarray]) -> set[str]:
    """The bare names of the sets' own key and of its aliases, among the linked tables' categories.

    `keys` are the `table_keys`. Whose a row is shows in the table itself if it has the sets' key,
    and otherwise perhaps in a namesake under that key.
    """
    linked = [table for table in store.tables if is_linked(table, store)]
    names = {bare_name(table, field) for table in linked for field in table.fields_of("category")}
    found = names & set(store.ids.names)
    for table in store.tables if names else ():
        rows = store.each_row_once(table)
        fields = {bare_name(table, field): field for field in table.fields_of("category")}
        if is_linked(table, store):
            people = [_codes(rows, fields[name]) for name in store.ids.names if name in fields]
        else:
            people = [keys[table.name].repeat(rows.sizes)]
        for name in (names & set(fields)) - found:
            if any(_is_alias(_codes(rows, fields[name]), own) for own in people):
                found.add(name)
    return found


def _codes(rows: Table, field: Field) -> np.ndarray:
    return field.read(rows.positions())


def _is_alias(codes: np.ndarray, people: np.ndarray) -> bool:
    """Whether a person keeps one level from row to row, and hardly shares it."""
    rows = pd.DataFrame({"level": codes, "person": people})[(codes >= 0) & (people >= 0)]
    n_pairs, (n_levels, n_people) = len(rows.drop_duplicates()), rows.nunique()
    is_steady = n_pairs - n_people < _MAX_CHANGES * (len(rows) - n_people)
    return bool(is_steady and n_levels >= max(_MIN_LEVELS, n_pairs / _MAX_SHARERS))
