"""Choosing the training sets that a fitted model keeps for its explanations."""

import numpy as np

from sksets._data import N_REFERENCE_SETS, Reference, stretches
from sksets._runtime import FittedModel
from sksets._training.examples import Examples

_CANDIDATES, _PREDICTED_ELEMENTS = 8 * N_REFERENCE_SETS, 2**13


def choose_reference(model: FittedModel, examples: Examples) -> Reference:
    """By their predictions, or by their targets where predicting enough sets would be slow."""
    y = examples.y.reshape(len(examples.y), -1).astype(float)
    y /= np.abs(y).max() or 1
    means = y.mean(1, keepdims=True)
    ordered = means[:, 0].argsort(kind="stable")
    runs = stretches(means[ordered], _CANDIDATES)
    rows, weights = ordered[[run[len(run) // 2] for run in runs]], np.array([*map(len, runs)])
    sets = examples.sets.take(rows)
    if model.encoding.sizes(sets).sum() > _PREDICTED_ELEMENTS:
        return Reference.choose(sets, y[rows], weights)
    outputs = model.outputs(sets, model.device, "float32")
    return Reference.choose(sets, model.objective.response(outputs).numpy(), weights)
