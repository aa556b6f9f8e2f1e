"""Keys that are written in several ways, or that have lost digits.

Two spellings with one tidy form, such as 7 and "7 ", are one key. Two that are alike only once case
and leading zeros are gone may be one key or two, so they are refused.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import refuse
from sksets._data.store.categories import plain_keys, plain_spellings, spell, tidy_ids

_ROUNDED = re.compile(r"\d\.\d+E\+\d\d", re.I)  # how a spreadsheet shows a long number
# Most keys are codes in one case. Unless one starts with a zero, no two of them can be alike.
_ONE_CASE = re.compile(r"[\0a-z0-9_-]*|[\0A-Z0-9_-]*")
_LONG_NUMBER = 1e11  # from here on, a spreadsheet saves only the six digits that it shows
_SAMPLED_KEYS = 100


def levels_of(ids: pd.Index) -> list[pd.Index]:
    """The distinct values of each column of a key."""
    return list(ids.levels) if ids.nlevels > 1 else [ids]


def merged_spellings(level: pd.Index) -> dict[Any, str]:
    """The tidy form of each key, or nothing if the keys are all text and none is like another."""
    if not _holds_text(level):
        return {}
    level = level.dropna()
    texts = _texts(level)
    is_mixed, joined = level.inferred_type.startswith("mixed"), "\0" + "\0".join(texts)
    if not is_mixed and "\x000" not in joined and _ONE_CASE.fullmatch(joined):
        return {}
    plain = plain_keys(texts)
    if not is_mixed and len(set(plain)) == len(plain):
        return {}
    tidy = tidy_ids(texts)
    last = dict(zip(plain, tidy, strict=True))
    pairs = ((form, last[own]) for own, form in zip(plain, tidy, strict=True) if form != last[own])
    if pair := next(pairs, None):
        _refuse_similar(*pair, f"Column {level.name!r} has keys")
    return dict(zip(level.tolist(), tidy, strict=True))


def spellings_among(ours: pd.Index, table: str, theirs: pd.Index, other: str) -> dict[Any, Any]:
    """For each of a table's keys that the `other` table writes differently, how it does."""
    differ_in_precision = ours.dtype.kind == theirs.dtype.kind == "f" and ours.dtype != theirs.dtype
    if not (differ_in_precision or _holds_text(ours) or _holds_text(theirs)):
        return {}
    texts = _texts(theirs)
    known = dict(zip(plain_keys(texts), texts, strict=True))
    near = ours[[j for j, plain in enumerate(plain_keys(_texts(ours))) if plain in known]]
    if not len(near) or not len(near := near[~near.isin(theirs)]):
        return {}
    by_form = dict(zip(tidy_ids(texts), theirs.tolist(), strict=True))
    forms = dict(zip(near.tolist(), tidy_ids(_texts(near)), strict=True))
    if lost := [form for form in forms.values() if form not in by_form]:
        subject = f"Column {ours.name!r} has keys in {table} and in {other}"
        _refuse_similar(lost[0], known[plain_keys(lost[:1])[0]], subject)
    return {key: by_form[form] for key, form in forms.items() if form in by_form}


def tidy_forms(level: pd.Index) -> list[str]:
    """One text for all the spellings of a key, and for a moment in any time zone."""
    if level.dtype.kind in "iu":  # the usual keys, which have only one spelling
        return list(map(str, level.tolist()))
    is_zoned = isinstance(level, pd.DatetimeIndex) and level.tz is not None
    return tidy_ids(_texts(pd.DatetimeIndex(level).tz_convert("UTC") if is_zoned else level))


def look_unlike(ours: pd.Index, theirs: pd.Index) -> bool:
    """Whether each of ours is made of other kinds of character than theirs, like "P-7" and 7."""
    first, second = (
        {frozenset(map(unicodedata.category, text)) for text in _texts(level[:_SAMPLED_KEYS])}
        for level in (ours, theirs)
    )
    return first.isdisjoint(second)


def check_rounded_keys(ids: pd.Index, texts: Iterable[str], table: str) -> None:
    """Rounding merges some keys, and the others then match nothing.

    `ids` are one column's distinct keys, and `texts` the same if they are text.
    """
    if ids.dtype.kind == "f":
        sizes = np.abs(ids.to_numpy(getattr(ids.dtype, "numpy_dtype", ids.dtype)))
        rounded = ids[sizes >= 2.0 ** (np.finfo(sizes.dtype).nmant + 1)].tolist()
        long = ids[sizes >= np.float64(_LONG_NUMBER)][:_SAMPLED_KEYS].tolist()
        if not rounded and all(key == float(f"{key:.5e}") for key in long):
            rounded = long
    else:
        rounded = [key for key in islice(texts, _SAMPLED_KEYS) if _ROUNDED.fullmatch(key)]
    if rounded:
        refuse(
            "rounded_keys",
            f"The key {ids.name!r} of {table} has values such as {rounded[0]!r}, which have lost "
            "digits in a float or a spreadsheet, so rows may go to the wrong set or to none. Read "
            "the key from its source as integers or text.",
        )


def _holds_text(level: pd.Index) -> bool:
    return level.dtype.kind == "O" and (
        level.inferred_type == "string" or any(isinstance(key, str) for key in level)
    )


def _texts(level: pd.Index) -> list[str]:
    keys = level.to_numpy(object).tolist()
    return keys if level.inferred_type == "string" else list(map(spell, keys))


def _refuse_similar(first: str, second: str, subject: str) -> None:
    how, fix = "leading zeros or decimals", "read them all with dtype=str, or all as integers"
    if len(set(plain_spellings([first, second]))) == 1:
        how, fix = "case or width", 'spell them alike, as with .str.normalize("NFKC").str.lower()'
    refuse(
        "similar_keys",
        f"{subject} that differ only in {how}, such as {first!r} and {second!r}, whose rows would "
        f"be kept apart. If they are the same, {fix}.",
    )
