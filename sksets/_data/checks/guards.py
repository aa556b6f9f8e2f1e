"""Warnings about columns that were probably not meant to be read as they are."""

from collections.abc import Collection

import numpy as np

from sksets._data.checks.clocks import calendar_codes
from sksets._data.checks.identifiers import (
    LEAVE_OUT,
    OWN_IDS,
    is_repeating_id,
    looks_like_key,
    recurs_across_groups,
    unique_id,
)
from sksets._data.checks.misread_text import misread_text
from sksets._data.checks.spellings import warn_of_similar_levels
from sksets._data.checks.warning import (
    ENOUGH,
    NEARLY_ALL,
    SAMPLED_ROWS,
    SAMPLED_VALUES,
    warn_of_data,
)
from sksets._data.drift.samples import group_numbers
from sksets._data.readers.inputs import ONE_SET_OR_LONG_TABLE
from sksets._data.store.export import show_value
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table, rows_per_chunk

LONG_TABLE = f"Each row of a flat X is read as a set of one element. {ONE_SET_OR_LONG_TABLE}"


def check_columns(store: Store, exempt: Collection[str]) -> set[str]:
    """Give at most one warning per column, about the first thing that is wrong with it.

    Return the columns of numbers that name things, such as products, and so are categories.
    """
    naming = set()
    groups = group_numbers(store)
    for table in store.all_tables:
        rows = store.each_row_once(table)
        sample = next(rows.chunks(SAMPLED_ROWS), None)
        if sample is None:
            continue
        # With cutoffs, a key's own number comes again at each of them.
        positions = sample.positions
        if table is store.features and store.cutoffs is not None:
            positions = table.starts[np.unique(groups, return_index=True)[1]]
        noun = "set" if table is store.features or store.flat else "element"
        for field in (field for field in rows.fields if field.name not in exempt):
            may_be_key = store.flat and field.source in ("text", "integer")
            problem = None
            if may_be_key and looks_like_key(field, field.present(positions)):
                problem = f"looks like the key of a long table. {LONG_TABLE}"
            elif field.kind == "category":
                problem = _check_category(rows, field, groups, noun)
            elif store.named and field.kind == "number":
                problem = None if store.flat else unique_id(field, positions, noun)
                problem = problem or calendar_codes(field.present(positions)[:SAMPLED_VALUES])
                if not problem and is_repeating_id(field, sample.positions):
                    problem = None if recurs_across_groups(field, sample, groups) else OWN_IDS
                    naming |= set() if problem else {field.name}
            if problem:
                warn_of_data(f"Column {field.name!r} {problem}")
    return naming


def _check_category(table: Table, field: Field, groups: np.ndarray, noun: str) -> str | None:
    counts = table.level_counts(field)
    used = np.flatnonzero(counts)
    if field.source == "text":
        problem = misread_text(field.levels[used], counts[used], field.is_text)
        if problem or field.is_text:
            return problem
    # An identifier has levels that nearly all occur once, or in one group alone.
    if len(used) >= ENOUGH:
        commonest = used[counts[used].argmax()]
        example = f"such as {show_value(field.levels[used[counts[used].argmin()]])!r}"
        if counts[commonest] > max(1, (1 - NEARLY_ALL) * counts.sum() / 2):  # a placeholder
            example += f" (apart from {show_value(field.levels[commonest])!r})"
            counts = np.where(np.arange(len(counts)) == commonest, 0, counts)
        advice = f"Convert it if it holds numbers or dates. Otherwise {LEAVE_OUT.lower()}"
        if np.count_nonzero(counts == 1) >= NEARLY_ALL * counts.sum():
            return (
                f"is unique per {noun}, or nearly so, with values {example}, like an identifier, "
                f"so a model can only memorise it. {advice}"
            )
        is_lone = ~_is_shared(table, field, groups)
        if groups.max() + 1 >= ENOUGH and counts[is_lone].sum() >= NEARLY_ALL * counts.sum():
            return (
                f"has values that hardly ever repeat from one key or group to another, {example}, "
                f"like an identifier, so it says nothing about new ones. {advice}"
            )
    warn_of_similar_levels(field.levels[used], f"Column {field.name!r} has categories")
    return None


def _is_shared(table: Table, field: Field, groups: np.ndarray) -> np.ndarray:
    """For each level, whether any of its rows is of another group than its first."""
    first, is_shared = np.full(len(field.levels) + 1, -1), np.zeros(len(field.levels) + 1, bool)
    for chunk in table.chunks(rows_per_chunk(1)):
        codes, own = field.read(chunk.positions), groups[chunk.owners]
        is_new = first[codes] < 0
        first[codes[is_new]] = own[is_new]
        is_shared[codes[first[codes] != own]] = True
    return is_shared[:-1]  # the last is for missing, code -1
