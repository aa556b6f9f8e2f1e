"""What a fitted model keeps of its training sets, for explanations, drift reports and scaling."""

from dataclasses import replace

import numpy as np
import torch

from sksets._data import N_REFERENCE_SETS, Reference, stretches, summarise_predictions
from sksets._runtime import FittedModel
from sksets._tasks import EmbeddingTask
from sksets._training.calibration import Calibration, warn_if_constant
from sksets._training.examples import Examples
from sksets._training.job import Job
from sksets._training.sizes import SAMPLED_SETS, size_limits

_CANDIDATES = 8 * N_REFERENCE_SETS  # spread over the target
_SETS_FOR_SCALING = 2000  # enough for a mean and one spread
_PREDICTED_ELEMENTS = 2**13  # predicting more would add much to a short fit


def note_training_sets(
    model: FittedModel,
    job: Job,
    calibration: Calibration,
    training: Examples,
    validation: Examples | None,
) -> None:
    """Complete a model that has just been trained, and is not yet published."""
    sets = training.sets
    sizes = [*(model.size_range or []), int(sets.sizes.min()), int(sets.sizes.max())]
    model.size_range = [min(sizes), max(sizes)]
    if job.is_first and calibration.stack is not None:  # only such a fit can judge a limit
        model.encoding.size_range = job.processes.broadcast(size_limits(model, sets))

    is_encoder = isinstance(model.task, EmbeddingTask)
    if not (is_encoder or model.module.spec.per_element):
        _note_predictions(model, calibration, training, validation)
        if job.is_first or not job.incremental:
            model.reference = _choose_reference(model, training)
    if is_encoder and not job.incremental:
        _standardise_embeddings(model, training, job.params["precision"])
    elif not job.incremental:
        warn_if_constant(calibration, training)


def _choose_reference(model: FittedModel, examples: Examples) -> Reference:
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


def _note_predictions(
    model: FittedModel, calibration: Calibration, training: Examples, validation: Examples | None
) -> None:
    """Predictions for held-out sets are the most like those to come. Else the first few serve."""
    sets = (validation if validation and calibration.held_out else training).sets
    if calibration.held_out:
        rows, outputs = calibration.held_out
    else:
        sizes = np.maximum(model.encoding.sizes(sets.take(slice(SAMPLED_SETS))).sum(0), 1)
        rows = np.arange(max(1, sizes.cumsum().searchsorted(_PREDICTED_ELEMENTS)))
        outputs = model.outputs(sets.take(rows), model.device, "float32")
    seen = summarise_predictions(model.task.watched(model.results_of(outputs)), sets.take(rows))
    model.schema = replace(model.schema, predictions=seen)


def _standardise_embeddings(model: FittedModel, training: Examples, precision: str) -> None:
    """Centre them on the training sets, and give them an average variance of 1."""
    module, sample = model.module, training.sets.take(slice(_SETS_FOR_SCALING))
    embeddings = torch.from_numpy(model.results(sample, model.device, precision))
    embeddings = embeddings.to(module.embedding_scale)
    module.embedding_center += embeddings.mean(0) * module.embedding_scale
    spread = embeddings.var(0, correction=0).mean().sqrt()
    module.embedding_scale *= spread if spread > 1e-3 else 1
