"""Warnings about keys and categories that differ only in spaces, case or Unicode form."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.store.categories import plain_spellings


def warn_of_similar_levels(values: Any, subject: str) -> None:
    """`values` are distinct, and `subject` opens the message, as in "y has classes"."""
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        return
    texts = values.tolist()
    plain = plain_spellings(texts)
    if len(set(plain)) == len(plain):
        return
    codes = pd.factorize(np.array(plain, object))[0]
    alike = [texts[j] for j in np.flatnonzero(codes == np.bincount(codes).argmax())[:3]]
    shown = " and ".join(map(ascii if _look_alike(alike) else repr, alike))
    warn_of_data(
        f"{subject} that differ only in spaces, case or Unicode form, such as {shown}. They are "
        "kept apart. If they are the same, spell them alike, for example with "
        '.str.normalize("NFKC").str.strip().str.lower().'
    )


def warn_of_similar_keys(ids: pd.Index) -> None:
    for level in ids.remove_unused_levels().levels if ids.nlevels > 1 else [ids]:
        warn_of_similar_levels(level, f"Column {level.name!r} has keys")


def _look_alike(texts: list[str]) -> bool:
    """Only their escapes can show how two forms of one accent differ."""
    return len({" ".join(text.split()).lower() for text in texts}) > 1
