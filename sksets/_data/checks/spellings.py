"""Warnings about keys and categories that differ only in their spelling, or lost digits."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.store.categories import plain_keys, plain_spellings, spell

_ROUNDED = re.compile(r"\d\.\d+E\+\d\d", re.I)  # how a spreadsheet shows a long number
_SAMPLED_KEYS = 100


def warn_of_similar_levels(
    values: Any, subject: str, make_plain: Callable[[list[str]], list[str]] = plain_spellings
) -> None:
    """`values` are distinct, and `subject` opens the message, as in "y has classes"."""
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        return
    texts = values.tolist()
    plain = make_plain(texts)
    if len(set(plain)) == len(plain):
        return
    codes = pd.factorize(np.array(plain, object))[0]
    alike = [texts[j] for j in np.flatnonzero(codes == np.bincount(codes).argmax())[:3]]
    # Only their escapes can show how two forms of one accent differ.
    needs_escapes = len({" ".join(text.split()).lower() for text in alike}) > 1
    shown = " and ".join(map(ascii if needs_escapes else repr, alike))
    how, fix = _difference(alike)
    warn_of_data(
        f"{subject} that differ only in {how}, such as {shown}. They are kept apart. If they are "
        f"the same, {fix}."
    )


def warn_of_similar_keys(ids: pd.Index) -> None:
    for level in ids.remove_unused_levels().levels if ids.nlevels > 1 else [ids]:
        warn_of_similar_levels(level, f"Column {level.name!r} has keys", plain_keys)


def warn_of_near_misses(ignored: pd.Index, table: str, ids: pd.Index, other: str) -> None:
    """`ignored` are the keys of a table that are not among the `ids` of another."""
    parts = [getattr(index, "levels", [index]) for index in (ignored, ids)]
    for ours, theirs in zip(*parts, strict=True) if len(ignored) and len(ids) else ():
        if ours.inferred_type == "string":
            plain, known = plain_keys(ours.tolist()), plain_keys(theirs.tolist())
        elif ours.dtype.kind == theirs.dtype.kind == "f" and ours.dtype != theirs.dtype:
            plain, known = ours.astype(np.float32).tolist(), theirs.astype(np.float32).tolist()
        else:
            continue
        places = {key: place for place, key in enumerate(known)}
        near = [j for j in np.flatnonzero(~ours.isin(theirs)).tolist() if plain[j] in places]
        if near:
            shown, (meant,) = ours[near[:3]].tolist(), theirs[[places[plain[near[0]]]]].tolist()
            how, fix = _difference([spell(shown[0]), spell(meant)])
            warn_of_data(
                f"The rows of {shown} in the key {ours.name!r} of {table} are ignored, but {other} "
                f"has keys that differ only in {how}, such as {meant!r}. If they are the same, "
                f"{fix}."
            )


def warn_of_rounded_keys(ids: pd.Index, table: str) -> None:
    """One column's distinct keys. Rounding merges some, and the others then match nothing."""
    if ids.dtype.kind == "f":
        values = ids.to_numpy(getattr(ids.dtype, "numpy_dtype", ids.dtype))
        rounded = ids[np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)].tolist()
    else:
        sample = ids[:_SAMPLED_KEYS] if ids.inferred_type == "string" else ()
        rounded = [key for key in sample if _ROUNDED.fullmatch(key)]
    if rounded:
        warn_of_data(
            f"The key {ids.name!r} of {table} has values such as {rounded[0]!r}, which are too "
            "long for a float to hold exactly, so rows may go to the wrong set or to none. Read "
            "the key from its source as integers or text."
        )


def _difference(alike: list[str]) -> tuple[str, str]:
    """How some spellings differ, and what to do about it."""
    if len(set(alike)) > 1 and len(set(plain_spellings(alike))) == 1:
        fix = '.str.normalize("NFKC").str.strip().str.lower()'
        return "spaces, case or Unicode form", f"spell them alike, for example with {fix}"
    return "leading zeros or decimals", "give them one type, as when read with dtype=str"
