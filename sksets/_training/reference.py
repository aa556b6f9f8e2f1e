"""What a fitted model keeps of its training sets, for explanations, drift reports and scaling."""

from dataclasses import replace

import numpy as np
import torch

from sksets._data import (
    N_LENDERS,
    N_REFERENCE_SETS,
    Reference,
    Store,
    group_numbers,
    stretches,
    summarise_predictions,
)
from sksets._encoding import describe_columns
from sksets._runtime import FittedModel
from sksets._tasks import EmbeddingTask
from sksets._training.calibration import Calibration, warn_if_constant
from sksets._training.examples import Examples
from sksets._training.job import Job
from sksets._training.sizes import SAMPLED_SETS, size_limits

_MAX_STRETCHES = 3 * N_REFERENCE_SETS  # of the target, which give many sets to choose from
_SETS_FOR_SCALING = 2000  # enough for a mean and one spread
_PREDICTED_ELEMENTS = 2**13  # predicting more would add much to a short fit
_PREDICTED_SHARE = 1 / 16  # of the training elements, which a longer fit can afford instead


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
    if calibration.stack is not None:  # only such a fit can judge a limit
        limits = job.processes.broadcast(size_limits(model, sets))
        model.encoding.size_range, model.encoding.is_sum = limits

    is_encoder = isinstance(model.task, EmbeddingTask)
    if not (is_encoder or model.module.spec.per_element):
        _note_predictions(model, calibration, training, validation)
        if job.is_first or not job.incremental:
            model.reference = _make_up_reference(model, training, job)
    if is_encoder and not job.incremental:
        _standardise_embeddings(model, training, job.params["precision"])
    elif not job.incremental:
        warn_if_constant(calibration, training)


def _make_up_reference(model: FittedModel, examples: Examples, job: Job) -> Reference | None:
    """By predictions, or by targets where predicting enough sets would be slow.

    There is none if the sets are of one key, since whatever they have is then its own.
    """
    # A weight also counts merged repeats. But class weights say nothing of what is typical.
    is_reweighted = job.params.get("class_weight") is not None
    weights = np.ones(len(examples.sets)) if is_reweighted else examples.weights
    y = examples.target.numbers
    y = y / (np.abs(y).max() or 1)
    sizes = model.encoding.sizes(examples.sets).sum(0)
    n_elements = max(_PREDICTED_ELEMENTS, _PREDICTED_SHARE * sizes.sum())
    affordable = int(n_elements / (N_LENDERS * max(sizes.mean(), 1)))
    n_stretches = min(max(affordable, N_REFERENCE_SETS), _MAX_STRETCHES)
    rows, shares = _spread_over(y.mean(1, keepdims=True), weights, n_stretches)
    if len(np.unique(group_numbers(examples.sets)[rows])) < 2:
        return None

    def predict(sets: Store) -> np.ndarray:
        return model.objective.response(model.outputs(sets, model.device, "float32")).numpy()

    kinds = describe_columns(model.schema, model.encoding)["read_as"]  # a later fit marks no text
    sets = examples.sets.with_columns(
        [(t, f._replace(is_text=kinds.get(f.name) == "text")) for t, f in examples.sets.columns]
    )
    if sizes[rows].sum() > 2 * n_elements:
        return Reference.make_up(sets, weights, rows, shares, y[rows], None)
    return Reference.make_up(sets, weights, rows, shares, predict(sets.take(rows)), predict)


def _spread_over(y: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Some sets from `count` stretches of an (n_sets, 1) target, and the weight of each.

    Each stretch gives enough sets to lend to each other, so a rare class stays pure.
    """
    order = y[:, 0].argsort(kind="stable")
    runs = [order[run] for run in stretches(y[order], count)]
    parts = [part for run in runs for part in np.array_split(run, min(N_LENDERS, len(run)))]
    reached = [weights[part].cumsum() for part in parts]
    middles = [
        part[own.searchsorted(own[-1] / 2)] for part, own in zip(parts, reached, strict=True)
    ]
    return np.array(middles), np.array([own[-1] for own in reached])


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
