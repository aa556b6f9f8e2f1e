"""Warnings about columns that were probably not meant to be read as they are."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from sksets._data.checks.clocks import calendar_codes
from sksets._data.checks.misread_text import misread_text
from sksets._data.checks.spellings import warn_of_similar_levels
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.inputs import ONE_SET_OR_LONG_TABLE
from sksets._data.store.export import show_value
from sksets._data.store.field import Field, Positions
from sksets._data.store.store import Store
from sksets._data.store.table import Chunk, Table, rows_per_chunk

_SAMPLED_ROWS = 100_000
_SAMPLED_CODES = 1000
_MIN_DISTINCT = 20
_LONE_SHARE = 0.9  # of a column's values that no other set has, from which it teaches nothing
_DISTINCT_SHARE = 0.95  # of an identifier's values

_KEY_NAME = re.compile(r"(.*[_ .-])?(?i:id|key)|.*[a-z]I[dD]")
# Searched in a name in snake case: "SK_ID_CURR", "id_customer", "CustomerNo", "account_number".
_ID_WORD = re.compile(r"(\b|_)((id|key)(\b|_)|(no|nr|number|code)\W*$)")
# Of those, the ones that never count or measure: "product_id", "StockCode", "sku", "zip".
_NAMING_WORD = re.compile(r"(\b|_)((id|key|sku|upc|ean|isbn|zip)(\b|_)|(zip|post|bar)?code\W*$)")
_ROW_NUMBER_NAME = re.compile(r"(?i)index|level_0|row(.?(number|num|no|nr))?|unnamed: ?\d+")
_LEAVE_OUT = "Leave it out, for example with group_sets(..., drop=...)."
_OWN_IDS = (
    "is named like an identifier, and its values hardly ever repeat from one set or group to "
    f"another, so it says nothing about new ones. {_LEAVE_OUT} If it is a measurement, rename it."
)


def check_columns(store: Store, exempt: Collection[str]) -> set[str]:
    """Give at most one warning per column, about the first thing that is wrong with it.

    Return the columns of numbers that name things, such as products, and so are categories.
    """
    naming = set()
    groups = np.arange(len(store)) if store.groups is None else store.groups.factorize()[0]
    for table in store.all_tables:
        rows = table if store.cutoffs is None else table.disjoint()
        sample = next(rows.chunks(_SAMPLED_ROWS), None)
        if sample is None:
            continue
        # With cutoffs, a key's own number comes again at each of them.
        positions = sample.positions
        if table is store.features and store.cutoffs is not None:
            positions = table.starts[np.unique(groups, return_index=True)[1]]
        noun = "set" if table is store.features or store.flat else "element"
        for field in (field for field in rows.fields if field.name not in exempt):
            problem = None
            if field.kind == "category":
                problem = _check_category(rows, field, groups, noun)
            elif store.named and not store.flat and field.kind == "number":
                problem = _identifier(field, positions, noun)
            if store.named and field.kind == "number" and not problem:
                problem = calendar_codes(_present(field, _first(positions, _SAMPLED_CODES)))
                if not problem and _is_repeating_id(field, sample.positions):
                    if _recurs_across_groups(field, sample, groups):
                        naming.add(field.name)
                    else:
                        problem = _OWN_IDS
            may_be_key = store.flat and field.source in ("text", "integer")
            if may_be_key and looks_like_key(field, _present(field, positions)):
                problem = f"looks like the key of a long table. {long_table_advice()}"
                naming.discard(field.name)
            if problem:
                warn_of_data(f"Column {field.name!r} {problem}")
    return naming


def long_table_advice() -> str:
    return f"Each row of a flat X is read as a set of one element. {ONE_SET_OR_LONG_TABLE}"


def looks_like_key(field: Field, values: np.ndarray) -> bool:
    """Tell whether a column is named like a key, and has each value in one run of rows."""
    if not _KEY_NAME.fullmatch(field.name):
        return False
    runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(1 < runs <= len(values) / 2 and runs == len(pd.unique(values)))


def _present(field: Field, positions: Positions) -> np.ndarray:
    return field.read(positions)[~field.is_missing(positions)]


def _check_category(table: Table, field: Field, groups: np.ndarray, noun: str) -> str | None:
    counts = table.level_counts(field)
    used = np.flatnonzero(counts)
    if field.source == "text":
        problem = misread_text(field.levels[used], counts[used], field.is_text)
        if problem or field.is_text:
            return problem
    if len(used) >= _MIN_DISTINCT:
        commonest = used[counts[used].argmax()]
        example = f"such as {show_value(field.levels[used[counts[used].argmin()]])!r}"
        if counts[commonest] > max(1, (1 - _LONE_SHARE) * counts.sum() / 2):  # a placeholder
            example += f" (apart from {show_value(field.levels[commonest])!r})"
            counts = np.where(np.arange(len(counts)) == commonest, 0, counts)
        advice = f"Convert it if it holds numbers or dates. Otherwise {_LEAVE_OUT.lower()}"
        if np.count_nonzero(counts == 1) >= _LONE_SHARE * counts.sum():
            return (
                f"is unique per {noun}, or nearly so, with values {example}, like an identifier, "
                f"so a model can only memorise it. {advice}"
            )
        is_lone = ~_is_shared(table, field, groups)
        if (
            groups.max() + 1 >= _MIN_DISTINCT
            and counts[is_lone].sum() >= _LONE_SHARE * counts.sum()
        ):
            return (
                f"has values that hardly ever repeat from one key or group to another, {example}, "
                f"like an identifier, so it says nothing about new ones. {advice}"
            )
    warn_of_similar_levels(field.levels[used], f"Column {field.name!r} has categories")
    return None


def _is_shared(table: Table, field: Field, groups: np.ndarray) -> np.ndarray:
    """For each level, whether several groups have it."""
    first, is_shared = np.full(len(field.levels) + 1, -1), np.zeros(len(field.levels) + 1, bool)
    for chunk in table.chunks(rows_per_chunk(1)):
        codes, own = field.read(chunk.positions), groups[chunk.owners]
        is_new = first[codes] < 0
        first[codes[is_new]] = own[is_new]
        is_shared[codes[first[codes] != own]] = True
    return is_shared[:-1]  # the last is for missing, code -1


def _first(positions: Positions, count: int) -> Positions:
    if isinstance(positions, slice):
        return slice(positions.start, min(positions.stop, positions.start + count))
    return positions[:count]


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_repeating_id(field: Field, positions: Positions) -> bool:
    if not _NAMING_WORD.search(_snake_case(field.name.rpartition(".")[2])):
        return False
    values = _present(field, positions)
    return 2 < len(pd.unique(values)) <= _DISTINCT_SHARE * len(values) and not (values % 1).any()


def _recurs_across_groups(field: Field, sample: Chunk, groups: np.ndarray) -> bool:
    """A product's id does. An order's does not, and as a category could only be memorised."""
    rows = pd.DataFrame({"value": field.read(sample.positions), "group": groups[sample.owners]})
    n_groups = rows.groupby("value")["group"].transform("nunique")
    return rows["group"].nunique() < _MIN_DISTINCT or (n_groups == 1).mean() < _LONE_SHARE


def _identifier(field: Field, positions: Positions, noun: str) -> str | None:
    is_named = _ID_WORD.search(_snake_case(field.name)) or _ROW_NUMBER_NAME.fullmatch(field.name)
    if field.source != "integer" and (field.source or not is_named):
        return None
    values = _present(field, positions)
    count, repeats = len(values), len(values) - len(pd.unique(values))
    if count < _MIN_DISTINCT or repeats > (1 - _DISTINCT_SHARE) * count or (values % 1).any():
        return None
    # Measurements over a wide range are all distinct by chance. Over a narrow one, where chance
    # would give ten or more repeats, they were made distinct.
    offsets = values.astype(np.float64) - float(values.min())
    step = np.gcd.reduce(offsets.astype(np.int64)) if 0 < offsets.max() < 2**53 else 1
    is_narrow = count**2 / 2 >= 10 * (1 + repeats) * offsets.max() / step
    numbers_the_sets = noun == "set" and (values[1:] > values[:-1]).all()
    if not (is_named or is_narrow or numbers_the_sets):
        return None
    fix = "rename it and cast it to float" if is_named else "cast it to float"
    return (
        f"is unique per {noun}, like an identifier or a row number, so a model can only memorise "
        f"it. {_LEAVE_OUT} If it is a measurement, {fix}."
    )
