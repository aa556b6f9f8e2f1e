"""Reading the classifier's class_weight parameter."""

from typing import Any

import numpy as np


def class_weights(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """One weight per class, given class indices and sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        totals = np.bincount(y, weights, len(classes))
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise ValueError("class_weight is a list, which is for several labels. Pass one dict.")
    names = classes.tolist()
    # A fold may lack a class, so extra keys are a mistake only if some class has no weight.
    unknown = [key for key in class_weight if key not in names]
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {names}.")
    found = np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)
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
