"""Reading the classifier's class_weight parameter."""

from typing import Any

import numpy as np


def class_weights(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """One weight per class, given class indices and sample weights."""
    from sklearn.utils.class_weight import compute_class_weight  # serving does without it

    if class_weight == "balanced":  # scikit-learn refuses an absent class, which partial_fit allows
        totals = np.bincount(y, weights, len(classes))
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if isinstance(class_weight, list):
        raise ValueError("class_weight is a list, which is for several labels. Pass one dict.")
    # scikit-learn gets indices, because it takes only numbers and text as classes.
    names = {name: index for index, name in enumerate(classes.tolist())}
    indices = np.arange(len(classes))
    by_index = {names.get(key, repr(key)): weight for key, weight in (class_weight or {}).items()}
    try:
        found = compute_class_weight(by_index, classes=indices, y=indices)
    except ValueError as error:
        raise ValueError(
            f"class_weight is {class_weight}: some keys are not among the classes {list(names)}, "
            "or some weights are no numbers."
        ) from error
    if not (np.isfinite(found) & (found >= 0)).all():
        raise ValueError(f"class_weight is {class_weight}. Use finite weights of 0 or more.")
    return found


def label_weights(class_weight: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, n_labels): the weights of each label's absence and presence."""
    per_label = class_weight if isinstance(class_weight, list) else [class_weight] * y.shape[1]
    if len(per_label) != y.shape[1]:
        raise ValueError(
            f"class_weight has {len(per_label)} entries, but y has {y.shape[1]} labels. Give one "
            "dict per label."
        )
    pairs = zip(per_label, y.T, strict=True)
    return np.stack([class_weights(w, np.arange(2), column, weights) for w, column in pairs], 1)
