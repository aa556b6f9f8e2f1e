"""Telling from a column of numbers, and from its name, that it identifies things."""

import re

import numpy as np
import pandas as pd

from sksets._data.checks.warning import ENOUGH, NEARLY_ALL
from sksets._data.store.field import Field, Positions
from sksets._data.store.table import Chunk

_DISTINCT_SHARE = 0.95  # of an identifier's values

_KEY_NAME = re.compile(r"(.*[_ .-])?(?i:id|key)|.*[a-z]I[dD]")
# Searched in a name in snake case: "SK_ID_CURR", "id_customer", "CustomerNo", "account_number".
_ID_WORD = re.compile(r"(\b|_)((id|key)(\b|_)|(no|nr|number|code)\W*$)")
# Of those, the ones that never count or measure: "product_id", "StockCode", "sku", "zip".
_THINGS = "product|item|article|store|shop|merchant|user|customer|client|account|category|brand"
_NAMING_WORD = re.compile(
    rf"(\b|_)((ids?|key|sku|upc|ean|isbn|zip|({_THINGS})_?(id|no|nr|nbr))(\b|_)"
    r"|(zip|post|bar)?code\W*$)"
)
_ROW_NUMBER_NAME = re.compile(r"(?i)index|level_0|row(.?(number|num|no|nr))?|unnamed: ?\d+")
LEAVE_OUT = "Leave it out, for example with group_sets(..., drop=...)."
OWN_IDS = (
    "is named like an identifier, and its values hardly ever repeat from one set or group to "
    f"another, so it says nothing about new ones. {LEAVE_OUT} If it is a measurement, rename it."
)


def looks_like_key(field: Field, values: np.ndarray) -> bool:
    """Tell whether a column is named like a key, and has each value in one run of rows."""
    if not _KEY_NAME.fullmatch(field.name):
        return False
    runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(1 < runs <= len(values) / 2 and runs == len(pd.unique(values)))


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_repeating_id(field: Field, positions: Positions) -> bool:
    if not _NAMING_WORD.search(_snake_case(field.name.rpartition(".")[2])):
        return False
    values = field.present(positions)
    return 2 < len(pd.unique(values)) <= _DISTINCT_SHARE * len(values) and not (values % 1).any()


def recurs_across_groups(field: Field, sample: Chunk, groups: np.ndarray) -> bool:
    """A product's id does. An order's does not, and as a category could only be memorised."""
    rows = pd.DataFrame({"value": field.read(sample.positions), "group": groups[sample.owners]})
    n_groups = rows.groupby("value")["group"].transform("nunique")
    return rows["group"].nunique() < ENOUGH or (n_groups == 1).mean() < NEARLY_ALL


def unique_id(field: Field, positions: Positions, noun: str) -> str | None:
    """The rest of a sentence, if whole numbers are distinct by design, and not by chance."""
    is_named = _ID_WORD.search(_snake_case(field.name)) or _ROW_NUMBER_NAME.fullmatch(field.name)
    if field.source != "integer" and (field.source or not is_named):
        return None
    values = field.present(positions)
    count, repeats = len(values), len(values) - len(pd.unique(values))
    if count < ENOUGH or repeats > (1 - _DISTINCT_SHARE) * count or (values % 1).any():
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
        f"it. {LEAVE_OUT} If it is a measurement, {fix}."
    )
