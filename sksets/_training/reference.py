"""What a fitted model keeps of its training sets, for explanations and for drift reports."""

import numpy as np

from sksets._data import N_REFERENCE_SETS, Reference, Store, stretches
from sksets._runtime import FittedModel
from sksets._training.examples import Examples

_CANDIDATES = 8 * N_REFERENCE_SETS  # spread over the target
_SAMPLED_SETS = 256
_PREDICTED_ELEMENTS = 2**13  # predicting more would add much to a short fit


def choose_reference(model: FittedModel, examples: Examples) -> Reference:
    """By their predictions, or by their targets where predicting enough sets would be slow."""
    y = examples.target.numbers
    y = y / (np.abs(y).max() or 1)
    means = y.mean(1, keepdims=True)
    ordered = means[:, 0].argsort(kind="stable")
    runs = stretches(means[ordered], _CANDIDATES)
    # The middle set of each run stands for them all.
    rows = ordered[[run[len(run) // 2] for run in runs]]
    weights = np.array([len(run) for run in runs])
    sets = examples.sets.take(rows)
    if model.encoding.sizes(sets).sum() > _PREDICTED_ELEMENTS:
        return Reference.choose(sets, y[rows], weights, examples.sets)
    outputs = model.outputs(sets, model.device, "float32")
    return Reference.choose(sets, model.objective.response(outputs).numpy(), weights, examples.sets)


def sample_responses(model: FittedModel, sets: Store) -> tuple[np.ndarray, np.ndarray]:
    """Where no set was held out: the rows of the first few, and the model's responses to them."""
    sizes = np.maximum(model.encoding.sizes(sets.take(slice(_SAMPLED_SETS))).sum(0), 1)
    rows = np.arange(max(1, sizes.cumsum().searchsorted(_PREDICTED_ELEMENTS)))
    outputs = model.outputs(sets.take(rows), model.device, "float32")
    return rows, model.objective.response(outputs).numpy()
