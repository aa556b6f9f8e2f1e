"""After training: calibrating the networks, and weighing them against the other paths."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksets._data import fingerprints, warn_of_data
from sksets._model import Objective, RarePath, Values
from sksets._predicting import Noise
from sksets._training.batches import SetDataset
from sksets._training.blending import fit_blend
from sksets._training.examples import Examples
from sksets._training.fold_kernel_fit import N_FOLDS
from sksets._training.net import SetNet
from sksets._training.noise_fit import fit_noise
from sksets._training.other_paths import OtherPaths, Path
from sksets._training.splits import usable_groups

MIN_SETS_TO_BLEND = 8
_MIN_EXTERNAL_SETS = 4096  # of X_val that the blend uses, however few the training sets
# Held-out keys show how the paths do on new keys, not on a later period. There, an even blend
# proved safer than the one that they choose.
_HISTORY_EVENNESS = 0.02
_ROUNDING = 1e-6  # of the outputs, which are logits or standardised values


class Calibration(NamedTuple):
    network_weight: float
    kernel: Path | None
    rare: RarePath | None
    shares: dict[str, float]  # of the prediction, by path
    noise: Noise | None = None  # of a regressor
    is_constant: bool = False  # on the held-out sets


UNCALIBRATED = Calibration(1.0, None, None, {"networks": 1.0, "kernel": 0.0, "rare elements": 0.0})


def calibrate(
    net: SetNet, objective: Objective, paths: OtherPaths, dataset: SetDataset, examples: Examples
) -> Calibration:
    """Weigh the networks and the other paths as the held-out sets choose."""
    validation, sets = dataset.validation, examples.sets
    assert validation is not None
    is_internal = validation.source is dataset.source  # and so the paths were fitted on them too
    first = np.arange(len(validation)) < max(paths.n_sets, _MIN_EXTERNAL_SETS)
    held_out = validation.subset(validation.rows < paths.n_sets if is_internal else first)
    if len(held_out) < MIN_SETS_TO_BLEND:
        return UNCALIBRATED

    networks = next(net.forward_iter(held_out)).double()
    if is_internal:
        others = {name: outputs[held_out.rows] for name, outputs in paths.left_out.items()}
    else:
        others = paths.outputs(held_out)
    groups = usable_groups(sets) if is_internal else None
    # The other paths were weighed against each other on all the sets, so here they count as one.
    parts = torch.stack([networks, sum(others.values(), 0 * networks)] if others else [networks])
    blend = fit_blend(
        objective,
        parts,
        torch.tensor(held_out.y),
        torch.tensor(held_out.weights.max(0)).double(),
        trust_last=True,
        evenness=_HISTORY_EVENNESS if sets.cutoffs is not None and groups is not None else 0.0,
        n_independent=None if groups is None else len(np.unique(groups[held_out.rows])),
    )
    network_weight, weight = blend.weights[0], blend.weights[-1]
    paths.kernel.rescale(weight, blend.shift)
    rare = paths.rare if weight else None
    if rare is not None:
        rare.cpu().rescale(weight)
    weighted = {name: weight * outputs for name, outputs in others.items()}
    shares = _shares(weighted | {"networks": network_weight * networks})
    is_constant = bool(blend.apply(parts).std(0).max() < _ROUNDING)
    noise = None
    if isinstance(objective, Values):
        noise = _fit_noise(objective, blend.apply(parts), held_out, groups)
    return Calibration(float(network_weight), paths.kernel, rare, shares, noise, is_constant)


def warn_if_constant(calibration: Calibration, examples: Examples) -> None:
    sets, y, _ = examples
    if (y == y[0]).all():
        return  # then a constant is the right answer
    reason = "nothing that it learned held up on the held-out sets"
    if not calibration.is_constant:
        # The first few settle it for nearly all data.
        if any(np.ptp(fingerprints(some)) for some in (sets.take(slice(2)), sets)):
            return
        reason = "all the sets are equal"
    warn_of_data(
        f"The fitted model is a constant, which predicts the same for every set: {reason}. Check "
        "that y is in the order of the sets, and see sksets.inspection.column_report for how the "
        "columns were read. A weak signal needs more sets."
    )


def _fit_noise(
    objective: Values, outputs: Tensor, held_out: SetDataset, groups: np.ndarray | None
) -> Noise:
    errors = (torch.tensor(held_out.y) - objective.response(outputs)) / objective.scale
    units = np.arange(len(held_out)) if groups is None else groups[held_out.rows]
    return fit_noise(
        held_out.source.statistics(held_out.rows).numpy(),
        outputs.numpy(),
        errors.numpy(),
        held_out.weights.max(0).astype(np.float64),
        np.unique(units, return_inverse=True)[1] % N_FOLDS,
    )


def _shares(outputs: dict[str, Tensor]) -> dict[str, float]:
    """How far each path moves the outputs from set to set, as shares of the total."""
    spreads = {name: float(part.var(0).mean().sqrt()) for name, part in outputs.items()}
    return {
        name: spreads.get(name, 0.0) / (sum(spreads.values()) or 1) for name in UNCALIBRATED.shares
    }
