"""Finding the columns that identify things, so that none is taken for a measurement."""

from collections.abc import Collection

import numpy as np

from sksets._data.checks.identifiers import (
    LEAVE_OUT,
    is_repeating_id,
    is_row_number,
    recurs_across_groups,
)
from sksets._data.checks.refusals import is_allowed
from sksets._data.checks.warning import ENOUGH, NEARLY_ALL, SAMPLED_ROWS, warn_of_data
from sksets._data.store.export import show_value
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table, bare_name


def find_ids(
    store: Store, groups: np.ndarray, exempt: Collection[str]
) -> tuple[set[str], set[str]]:
    """The columns of numbers that name things, such as products, and those that must not be read.

    An order's or a row's own number says nothing about new sets. But in a file that was sorted by
    the target, it gives the target away. `groups` has a number for each set.
    """
    naming, unread = set(), set()
    for table in store.all_tables if store.named else ():
        rows = store.each_row_once(table)
        sample = next(rows.chunks(SAMPLED_ROWS), None)
        if sample is None:
            continue
        # Where a key has several sets, its own number comes again in each.
        positions = sample.positions
        if table is store.features and store.shares_rows:
            positions = table.starts[np.unique(groups, return_index=True)[1]]
        for field in rows.fields_of("number"):
            if field.name in exempt:
                continue
            is_id = is_repeating_id(bare_name(table, field), field.present(sample.positions))
            if is_id and recurs_across_groups(field, sample, groups):
                naming.add(field.name)
            elif not is_allowed("row_numbers") and (
                is_id or is_row_number(store, table, field, positions)
            ):
                unread.add(field.name)
                warn_of_data(
                    f"Column {field.name!r} looks like an identifier or a row number, which says "
                    f"nothing about new sets, so it is not read. {LEAVE_OUT} If it is a "
                    "measurement, pass allow='row_numbers'."
                )
    return naming, unread


def warn_of_unique_levels(store: Store, groups: np.ndarray, exempt: Collection[str]) -> None:
    """Such a column does no harm, since a model keeps none of its levels. But it is of no use."""
    for table, field in store.columns:
        if field.kind == "category" and not field.is_text and field.name not in exempt:
            example = _lone_level(store.each_row_once(table), field, groups)
            if example is not None:
                warn_of_data(
                    f"Column {field.name!r} has values that hardly ever repeat from one set or "
                    f"group to another, such as {show_value(example)!r}, like an identifier, so it "
                    f"says nothing about new ones. {LEAVE_OUT}"
                )


def _lone_level(rows: Table, field: Field, groups: np.ndarray) -> str | None:
    """An example, if nearly all the rows have a level that occurs once, or in one group alone."""
    counts = rows.level_counts(field)
    if np.count_nonzero(counts) < ENOUGH:
        return None
    if counts.max() > max(1, (1 - NEARLY_ALL) * counts.sum() / 2):  # a placeholder
        counts[counts.argmax()] = 0
    is_lone = ~rows.shared_levels(field, groups) if groups.max() + 1 >= ENOUGH else counts == 1
    if counts[is_lone].sum() < NEARLY_ALL * counts.sum():
        return None
    return field.levels[(is_lone & (counts > 0)).argmax()]
