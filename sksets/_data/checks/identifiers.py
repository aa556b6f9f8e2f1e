"""Telling from a column of numbers, and from its name, that it identifies things."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import ENOUGH, NEARLY_ALL
from sksets._data.shared_values import is_lone
from sksets._data.store.field import Field, Positions
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.table import Chunk, Table, bare_name

_DISTINCT_SHARE = 0.95  # of an identifier's values

# Searched in a name in snake case: "SK_ID_CURR", "id_customer", "CustomerNo", "account_number".
_ID_WORD = re.compile(r"(\b|_)((id|key)(\b|_)|(no|nr|number|code)\W*$)")
# Of those, the ones that never count or measure: "product_id", "StockCode", "sku", "zip".
_THINGS = "product|item|article|store|shop|merchant|user|customer|client|account|category|brand"
_NAMING_WORD = re.compile(
    rf"(\b|_)((ids?|key|sku|upc|ean|isbn|zip|({_THINGS})_?(id|no|nr|nbr))(\b|_)"
    r"|(zip|post|bar)?code\W*$)"
)
_ROW_NUMBER_NAME = re.compile(
    r"index|idx|level_0|#|n|seq|serial|unnamed: ?[\d.]+|(row|line|record)(.?(number|num|no|nr))?"
)
_SAVED_INDEX = re.compile(r"(unnamed: ?0(\.\d+)?)?")  # as pandas and polars read it from a CSV
LEAVE_OUT = "Leave it out, for example with group_sets(..., drop=...)."


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_named_like_id(name: str) -> bool:
    return bool(_ID_WORD.search(_snake_case(name)) or _NAMING_WORD.search(_snake_case(name)))


def is_matched(store: Store, table: Table, field: Field) -> bool:
    """Whether it is a set-level feature that a table has too, or such a column of a table."""
    name = bare_name(table, field)
    is_of_sets = any(own.name == name for own in store.features.matchable)
    return is_of_sets and bool(store.matched_with(name))


def is_repeating_id(name: str, values: np.ndarray) -> bool:
    if not _NAMING_WORD.search(_snake_case(name.rpartition(".")[2])):
        return False
    return 2 < len(pd.unique(values)) <= _DISTINCT_SHARE * len(values) and not (values % 1).any()


def recurs_across_groups(field: Field, sample: Chunk, groups: np.ndarray) -> bool:
    """A product's id does. An order's does not, and as a category could only be memorised."""
    values, own = field.read(sample.positions), groups[sample.owners]
    return (
        len(pd.unique(own)) < ENOUGH
        or np.mean(is_lone(values, own) & (values == values)) < NEARLY_ALL
    )


def is_row_number(store: Store, table: Table, field: Field, positions: Positions) -> bool:
    """Whether whole numbers are distinct by design, and their name or their order says why.

    Where nothing says so, they may be ranks or years as well, and are refused.
    """
    name = _snake_case(bare_name(table, field))
    is_index = _SAVED_INDEX.fullmatch(name)  # which repeats where several files were stacked
    is_named = is_index or is_named_like_id(name) or _ROW_NUMBER_NAME.fullmatch(name)
    if not is_named and (field.source != "integer" or store.flat):
        return False
    values = field.present(positions)
    count, repeats = len(values), len(values) - len(pd.unique(values))
    if count - repeats < ENOUGH or (values % 1).any():
        return False
    if is_index or repeats > (1 - _DISTINCT_SHARE) * count:
        return bool(is_index)
    if is_named or _counts_the_rows(table, field, positions):
        return True
    # Measurements over a wide range are all distinct by chance. Over a narrow one, where chance
    # would give ten or more repeats, they were made distinct.
    offsets = values.astype(np.float64) - float(values.min())
    step = np.gcd.reduce(offsets.astype(np.int64)) if 0 < offsets.max() < 2**53 else 1
    if count**2 / 2 >= 10 * (1 + repeats) * offsets.max() / step:
        refuse(
            "row_numbers",
            f"Column {field.name!r} has another whole number in each row, with hardly a gap, like "
            f"an identifier. In a table that was sorted, it would leak the target. {LEAVE_OUT}",
        )
    return False


def _counts_the_rows(table: Table, field: Field, positions: Positions) -> bool:
    """Whether each value is its row's place in the user's table, from 0 or from 1."""
    is_labelled = table.name != FEATURES and table.labels is not None
    labels: Any = table.labels if is_labelled else pd.RangeIndex(table.n_rows)
    places, values = labels[positions].to_numpy(), field.read(positions)
    return places.dtype.kind in "iu" and any((values == places + first).all() for first in (0, 1))
