"""After training: calibrating the networks, and weighing them against the other paths."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from sksets._encoding import statistics_sample_size
from sksets._model import FoldKernelPath, KernelPath, Objective, RarePath
from sksets._training.batches import SetDataset
from sksets._training.blending import Blend, fit_blend
from sksets._training.examples import Examples
from sksets._training.fold_kernel_fit import N_FOLDS, fit_fold_kernel_path
from sksets._training.kernel_fit import fit_kernel_path
from sksets._training.net import SetNet
from sksets._training.rare_fit import MAX_OUTPUTS, fit_rare_path, member_outputs
from sksets._training.recipe import has_large_sets
from sksets._training.splits import assign_folds, time_order, usable_groups

_MIN_SETS_TO_BLEND = 8
# Held-out keys show how the paths do on new keys, not on a later period. There, an even blend
# proved safer than the one that they choose.
_HISTORY_EVENNESS = 0.02
_RECENCY = 1.0  # the latest sets weigh e times as much as the earliest in the kernel path
_MAX_FOLD_SETS, _MAX_FOLD_CELLS = 30_000, 2**25
_MIN_RARE_EVIDENCE = 3.0  # the log-likelihood that the rare-element path must add to be kept

Path = KernelPath | FoldKernelPath


class Calibration(NamedTuple):
    network_weight: float
    kernel: Path | None
    rare: RarePath | None
    shares: dict[str, float]  # of the prediction, by path


UNCALIBRATED = Calibration(1.0, None, None, {"networks": 1.0, "kernel": 0.0, "rare elements": 0.0})


def calibrate(net: SetNet, dataset: SetDataset, examples: Examples) -> Calibration:
    """Fit the other paths, and weigh all of them as the held-out sets choose."""
    objective, spec, sets = copy.deepcopy(net.criterion_).cpu(), net.module_.spec, examples.sets
    n_sampled, validation = _sample_size(examples, spec.n_statistics), dataset.validation
    held_out = None if validation is None else validation.subset(validation.rows < n_sampled)
    if held_out is None or len(held_out) < _MIN_SETS_TO_BLEND:
        return UNCALIBRATED

    is_internal = held_out.source is dataset.source  # and so the paths are fitted on these sets too
    outputs = {"networks": next(net.forward_iter(held_out)).double()}
    kernel: Path = KernelPath(spec.n_statistics, spec.n_outputs)
    rare, groups = None, usable_groups(sets) if is_internal else None
    if spec.n_statistics and len(sets) > 1:
        sample = np.arange(min(n_sampled, len(sets)))
        fit = _fit_by_folds if _needs_folds(examples) else _fit_by_leaving_one_out
        kernel, left_out = fit(objective, dataset.source.statistics(sample), examples)
        if not sets.is_history and has_large_sets(sets.sizes) and spec.n_outputs <= MAX_OUTPUTS:
            rare, rare_left_out = _add_rare_path(
                net, objective, dataset, examples, kernel, left_out
            )
        rows = held_out.rows
        outputs["kernel"] = (
            left_out[rows] if is_internal else kernel(held_out.source.statistics(rows))
        )
        if rare is not None:
            found = rare_left_out[rows] if is_internal else member_outputs(rare, held_out).mean(0)
            outputs["rare elements"] = found

    # The other paths were weighed against each other on all the sets, so here they count as one.
    networks, *others = outputs.values()
    blend = fit_blend(
        objective,
        torch.stack([networks, sum(others[1:], others[0])] if others else [networks]),
        torch.tensor(held_out.y),
        torch.tensor(held_out.weights.max(0)).double(),
        trust_last=True,
        evenness=_HISTORY_EVENNESS if sets.cutoffs is not None and groups is not None else 0.0,
        n_independent=None if groups is None else len(np.unique(groups[held_out.rows])),
    )
    kernel.rescale(blend.weights[-1], blend.shift)
    if rare is not None:
        rare.rescale(blend.weights[-1])
    weights = [float(blend.weights[0])] + [float(blend.weights[-1])] * len(others)
    rare = rare.cpu() if rare is not None and weights[-1] else None
    return Calibration(weights[0], kernel, rare, _shares(outputs, weights))


def _needs_folds(examples: Examples) -> bool:
    return examples.sets.is_history or examples.sets.groups is not None


def _sample_size(examples: Examples, n_statistics: int) -> int:
    """How many of the first sets the other paths are fitted on."""
    size = statistics_sample_size(n_statistics)
    if not _needs_folds(examples):
        return size
    return max(size, min(_MAX_FOLD_SETS, _MAX_FOLD_CELLS // (n_statistics or 1)))


def _shares(outputs: dict[str, Tensor], weights: list[float]) -> dict[str, float]:
    """How far each weighted path moves the outputs from set to set, as shares of the total."""
    pairs = zip(outputs.items(), weights, strict=True)
    spreads = {name: weight * float(part.var(0).mean().sqrt()) for (name, part), weight in pairs}
    return {
        name: spreads.get(name, 0.0) / (sum(spreads.values()) or 1) for name in UNCALIBRATED.shares
    }


def _add_rare_path(
    net: SetNet,
    objective: Objective,
    dataset: SetDataset,
    examples: Examples,
    kernel: Path,
    left_out: Tensor,
) -> tuple[RarePath | None, Tensor]:
    """The weighted path if it helps, and its left-out outputs. It reweighs the kernel's too."""
    rows, model = np.arange(len(left_out)), net.model_
    y, weights = examples.y[rows], examples.weights[rows]
    folds = assign_folds(examples.sets, N_FOLDS)[rows]
    members = SetDataset(dataset.source, rows, y, (folds != np.arange(N_FOLDS)[:, None]) * weights)
    rare = fit_rare_path(model.module.spec, net.criterion_, members, model.seed, model.device)
    own = member_outputs(rare, members).unflatten(0, (-1, N_FOLDS))[:, folds, rows]
    if not own.isfinite().all():
        return None, 0 * left_out

    target, shares = torch.tensor(y), torch.tensor(weights / weights.sum())
    groups = usable_groups(examples.sets)
    evidence = len(rows) if groups is None else len(np.unique(groups[rows]))

    def blend_with(directions: Tensor) -> tuple[Blend, Tensor]:
        """The blend, and how much it raises the log-likelihood above the kernel's."""
        parts = torch.cat([directions, left_out[None]])
        blend = fit_blend(objective, parts, target, shares, trust_last=True, n_independent=evidence)
        before, after = (
            objective.negative_log_likelihood(objective.losses(outputs, target) @ shares)
            for outputs in (left_out, blend.apply(parts))
        )
        return blend, (before - after) * evidence * (blend.weights[0] > 0)

    helps = torch.stack([blend_with(one[None])[1] > _MIN_RARE_EVIDENCE for one in own])
    if not helps.any():
        return None, 0 * left_out
    blend, _ = blend_with(own * helps[:, None, None])
    by_direction, of_kernel = blend.weights[:-1] * helps, blend.weights[-1]
    rare.rescale(len(own) * by_direction.repeat_interleave(N_FOLDS))
    kernel.rescale(of_kernel, blend.shift)
    left_out.mul_(of_kernel).add_(blend.shift)
    return rare, torch.tensordot(by_direction, own, 1)


def _fit_by_leaving_one_out(
    objective: Objective, statistics: Tensor, examples: Examples
) -> tuple[Path, Tensor]:
    y, weights = (torch.tensor(v[: len(statistics)]) for v in (examples.y, examples.weights))
    return fit_kernel_path(objective, statistics, y, weights)


def _fit_by_folds(
    objective: Objective, statistics: Tensor, examples: Examples
) -> tuple[Path, Tensor]:
    n_sets, weights, periods = len(statistics), examples.weights, time_order(examples.sets)
    if periods is not None:
        weights = weights * np.exp(_RECENCY * rankdata(periods) / len(periods))
    folds = assign_folds(examples.sets, N_FOLDS)[:n_sets]
    y, shares = (torch.tensor(values[:n_sets]) for values in (examples.y, weights / weights.mean()))
    return fit_fold_kernel_path(objective, statistics, y, shares, folds)
