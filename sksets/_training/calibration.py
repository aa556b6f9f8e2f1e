"""After training: calibrating the networks, and weighing them against the other paths."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksets._data import Store, fingerprints, warn_of_data
from sksets._model import Objective
from sksets._paths import N_FOLDS, NETWORKS, Blend, Stack, fit_blend
from sksets._predicting import Noise
from sksets._training.batches import SetDataset
from sksets._training.examples import Examples
from sksets._training.net import SetNet
from sksets._training.noise_fit import fit_noise
from sksets._training.splits import usable_groups

MIN_SETS_TO_BLEND = 8  # fewer could not tell a signal from luck
_MIN_EXTERNAL_SETS = 4096  # of X_val that the blend uses, however few the training sets
# Held-out keys show how the paths do on new keys, not on a later period. There, an even blend
# proved safer than the one that they choose.
_HISTORY_EVENNESS = 0.02
_ROUNDING = 1e-6  # of the outputs, which are logits or standardised values


class Calibration(NamedTuple):
    network_weight: float
    stack: Stack | None  # the other paths, already weighted
    shares: dict[str, float]  # of the prediction, by the paths' labels
    noise: Noise | None = None  # of a regressor
    is_constant: bool = False  # on the held-out sets
    held_out: tuple[np.ndarray, np.ndarray] | None = None  # their rows, and the responses to them


UNCALIBRATED = Calibration(1.0, None, {NETWORKS: 1.0})


def calibrate(
    net: SetNet, objective: Objective, stack: Stack, dataset: SetDataset, examples: Examples
) -> Calibration:
    """Weigh the networks and the stack of other paths as the held-out sets choose."""
    validation = dataset.validation
    assert validation is not None
    is_internal = validation.source is dataset.source  # and so the paths were fitted on them too
    if is_internal:
        held_out = validation.subset(validation.rows < stack.n_sets)
    else:
        n_used = max(stack.n_sets, _MIN_EXTERNAL_SETS)
        held_out = validation.subset(np.arange(len(validation)) < n_used)
    if len(held_out) < MIN_SETS_TO_BLEND:
        return UNCALIBRATED

    networks = next(net.forward_iter(held_out)).double()
    if is_internal:
        by_path = {name: outputs[held_out.rows] for name, outputs in stack.out_of_fold.items()}
    else:
        by_path = stack.outputs(held_out.read_whole, len(held_out), net.model_.device)

    all_groups = usable_groups(examples.sets) if is_internal else None
    groups = None if all_groups is None else all_groups[held_out.rows]
    holds_out_keys = groups is not None and examples.sets.cutoffs is not None
    # The other paths may have shown their worth already, on more sets than are held out.
    min_gain = objective.min_gain
    if min_gain is not None and _stack_gain(objective, stack, examples, all_groups) >= min_gain:
        min_gain = None
    found, blended = weigh(
        objective,
        stack,
        networks,
        by_path,
        held_out.y,
        held_out.weights.max(0),
        groups,
        evenness=_HISTORY_EVENNESS if holds_out_keys else 0.0,
        min_gain=min_gain,
    )
    return found._replace(
        noise=_fit_noise(objective, blended, held_out, groups),
        held_out=(held_out.rows, objective.response(blended).numpy()),
    )


def weigh(
    objective: Objective,
    stack: Stack,
    networks: Tensor,
    by_path: dict[str, Tensor],
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    *,
    evenness: float = 0.0,
    min_gain: float | None = None,
) -> tuple[Calibration, Tensor]:
    """From the held-out outputs of the networks and of each other path. Also gives their blend."""
    # The other paths were weighed against each other on all the sets, so here they count as one.
    parts = networks[None]
    if by_path:
        parts = torch.stack([networks, stack.total(by_path, len(networks))])
    blend = fit_blend(
        objective,
        parts,
        torch.tensor(y),
        torch.tensor(weights).double(),
        trust_last=True,
        evenness=evenness,
        n_independent=None if groups is None else len(np.unique(groups)),
    )
    if min_gain is not None and _gain(objective, blend.apply(parts), y, weights, groups) < min_gain:
        blend = Blend(0 * blend.weights, 0 * blend.shift)
    stack.rescale(blend)

    by_label = {NETWORKS: blend.weights[0] * networks}
    for name, path in stack.paths.items():
        by_label[path.label] = by_label.get(path.label, 0) + blend.weights[-1] * by_path[name]
    blended = blend.apply(parts)
    is_constant = bool(blended.std(0, correction=0).max() < _ROUNDING)
    found = Calibration(float(blend.weights[0]), stack, _shares(by_label), is_constant=is_constant)
    return found, blended


def _stack_gain(
    objective: Objective, stack: Stack, examples: Examples, groups: np.ndarray | None
) -> float:
    rows = slice(stack.n_sets)
    outputs, y = stack.total(stack.out_of_fold, stack.n_sets), examples.target.values[rows]
    return _gain(
        objective, outputs, y, examples.weights[rows], None if groups is None else groups[rows]
    )


def _gain(
    objective: Objective,
    outputs: Tensor,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
) -> float:
    """In log-likelihood, over outputs of zero. The sets of a group count as one."""
    shares = torch.tensor(weights / weights.sum()).double()
    before, after = (
        objective.negative_log_likelihood(objective.losses(own, torch.tensor(y)) @ shares)
        for own in (0 * outputs, outputs)
    )
    return float(before - after) * (len(y) if groups is None else len(np.unique(groups)))


def warn_if_constant(calibration: Calibration, examples: Examples) -> None:
    y = getattr(examples.target, "elements", examples.target).values
    if (y == y[0]).all():
        return  # then a constant is the right answer
    if calibration.is_constant:
        reason = "nothing that it learned held up on the held-out sets"
    elif (
        len(y) == len(examples.sets)
        and _are_equal(examples.sets.take(slice(2)))
        and _are_equal(examples.sets)
    ):
        reason = "all the sets are equal"  # for nearly all data, the first two settle it
    else:
        return
    warn_of_data(
        f"The fitted model is a constant, which predicts the same for every set: {reason}. Check "
        "that y is in the order of the sets, and see sksets.inspection.column_report for how the "
        "columns were read. A weak signal needs more sets."
    )


def _are_equal(sets: Store) -> bool:
    return bool(np.ptp(fingerprints(sets)) == 0)


def _fit_noise(
    objective: Objective, outputs: Tensor, held_out: SetDataset, groups: np.ndarray | None
) -> Noise | None:
    if objective.error_scale is None:
        return None
    errors = (torch.tensor(held_out.y) - objective.response(outputs)) / objective.error_scale
    units = np.arange(len(held_out)) if groups is None else groups
    _, unit_numbers = np.unique(units, return_inverse=True)
    return fit_noise(
        held_out.source.statistics(held_out.rows).numpy(),
        outputs.numpy(),
        errors.numpy(),
        held_out.weights.max(0).astype(np.float64),
        folds=unit_numbers % N_FOLDS,
    )


def _shares(outputs: dict[str, Tensor]) -> dict[str, float]:
    """How far each path moves the outputs from set to set, as shares of the total."""
    spreads = {label: float(part.var(0).mean().sqrt()) for label, part in outputs.items()}
    total = sum(spreads.values()) or 1
    return {label: spread / total for label, spread in spreads.items()}
