"""Choosing the training sets that a fitted model keeps for its explanations."""

import numpy as np

from sksets._data import N_REFERENCE_SETS, Reference
from sksets._runtime import FittedModel
from sksets._training.examples import Examples

_CANDIDATES, _PREDICTED_ELEMENTS = 8 * N_REFERENCE_SETS, 2**13


def choose_reference(model: FittedModel, examples: Examples) -> Reference:
    """By their predictions, or by their targets where predicting enough sets would be slow."""
    y = examples.y
    count = min(len(y), _CANDIDATES)
    ordered = np.argsort(y if y.ndim == 1 else y.mean(1), kind="stable")
    rows = ordered[(2 * np.arange(count) + 1) * len(y) // (2 * count)]
    sets = examples.sets.take(rows)
    if model.encoding.sizes(sets).sum() > _PREDICTED_ELEMENTS:
        return Reference.choose(sets, y[rows].reshape(count, -1).astype(float))
    outputs = model.outputs(sets, model.device, "float32")
    return Reference.choose(sets, model.objective.response(outputs).numpy())
