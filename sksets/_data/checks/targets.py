"""Checks of how a target lines up with its sets, its classes and its validation target."""

import re
from typing import Any

import numpy as np

from sksets._data.checks.long_table import LONG_TABLE
from sksets._data.checks.order import check_order
from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import ENOUGH
from sksets._data.drift.bands import gross_rises
from sksets._data.drift.rules import MOST
from sksets._data.drift.summary import MIN_FITTED_GROUPS
from sksets._data.store.categories import spell, tidy_ids
from sksets._data.store.store import Store

_WORD = re.compile(r"\b[^\W\d_]{3,}\b")  # shorter ones may be symbols: "Co" is not "CO"
_MAX_SPREAD_RATIO = 10  # between two samples of one target. A heavy tail stays within it


def check_target_alignment(store: Store, y: Any, name: str = "y") -> None:
    """Refuse a pandas ``y`` that is indexed by the sets' ids in another order.

    For the target itself, also refuse a flat X of another length, which is a long table or one set.
    """
    check_order(store, y, name)
    shape: Any = (len(y),) if isinstance(y, list | tuple) else getattr(y, "shape", ())
    has_length = name == "y" and shape and isinstance(shape[0], int)
    if store.flat and has_length and shape[0] != len(store):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[len(store), shape[0]]}."
            f" X has {len(store)} rows and y has {shape[0]}. {LONG_TABLE}"
        )


def check_class_spellings(classes: list[Any], where: str = "y") -> None:
    """Refuse two classes that are one, but for its spelling.

    Merged, they would no longer equal the y that a scorer has.
    """
    classes = list(dict.fromkeys(classes))
    texts = tidy_ids([spell(label) for label in classes])
    folded = [text.casefold() for text in texts]
    are_words = any(map(_WORD.search, texts)) or set(folded) == {"y", "n"}
    spellings: dict[str, list[str]] = {}
    for label, text, lower in zip(classes, texts, folded, strict=True):
        is_word = are_words and (len(text) > 1 or lower in ("y", "n"))
        spellings.setdefault(lower if is_word else text, []).append(ascii(label))
    if alike := [" and ".join(own) for own in spellings.values() if own[1:]]:
        refuse(
            "similar_classes",
            f"Some classes of {where} differ only in spaces, case, type or Unicode form, and would "
            f"count as several: {'; '.join(alike[:5])}. Spell them alike, for example with "
            '.str.normalize("NFC").str.strip().str.lower().',
        )


def check_validation_target(y: np.ndarray, y_val: np.ndarray) -> None:
    """Refuse a `y_val` on another scale than `y`. Both are (n_sets, n_outputs)."""
    for ours, theirs in zip(y.T, y_val.T, strict=True) if len(y) >= MIN_FITTED_GROUPS else ():
        share = np.mean((theirs < ours.min()) | (theirs > ours.max()), keepdims=True)
        by_chance = np.array(2 / (len(y) + 1))  # how often one more set is the least or the most
        is_outside = gross_rises(share, by_chance, np.array(len(y_val)), MOST).any()
        # Logarithms of amounts lie within the range of the amounts, but in a small part of it.
        narrow, wide = sorted([_spread(ours), _spread(theirs)])
        if is_outside or 0 < _MAX_SPREAD_RATIO * narrow < wide:
            refuse(
                "validation_target",
                f"y_val is on another scale than y: it runs from {theirs.min():g} to "
                f"{theirs.max():g}, and y from {ours.min():g} to {ours.max():g}. Transform it as y "
                "was: TransformedTargetRegressor does not.",
            )


def _spread(values: np.ndarray) -> float:
    """The interquartile range without the zeros, which may be most. Zero if too few are left."""
    values = values[values != 0]
    return float(np.ptp(np.quantile(values, [0.25, 0.75]))) if len(values) >= ENOUGH else 0
