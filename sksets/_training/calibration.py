"""After training: calibrating the networks, and weighing them against the kernel path."""

import copy

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from sksets._encoding import statistics_sample_size
from sksets._model import FoldKernelPath, KernelPath, Objective
from sksets._training.batches import SetDataset
from sksets._training.blending import fit_blend
from sksets._training.examples import Examples
from sksets._training.fold_kernel_fit import N_FOLDS, fit_fold_kernel_path
from sksets._training.kernel_fit import fit_kernel_path
from sksets._training.net import SetNet
from sksets._training.splits import assign_folds, time_order, usable_groups

_MIN_SETS_TO_BLEND = 8
# Held-out keys show how the paths do on new keys, not on a later period. There, an even blend
# proved safer than the one that they choose.
_HISTORY_EVENNESS = 0.02
_RECENCY = 1.0  # the latest sets weigh e times as much as the earliest in the kernel path
_MAX_FOLD_SETS, _MAX_FOLD_CELLS = 30_000, 2**25

Path = KernelPath | FoldKernelPath


def calibrate(net: SetNet, dataset: SetDataset, examples: Examples) -> tuple[float, Path]:
    """The networks' weight and the weighted kernel path, as the held-out sets choose them."""
    objective, spec = copy.deepcopy(net.criterion_).cpu(), net.module_.spec
    path: Path = KernelPath(spec.n_statistics, spec.n_outputs)
    validation, sets = dataset.validation, examples.sets
    by_folds = sets.is_history or sets.groups is not None
    n_sampled = statistics_sample_size(spec.n_statistics)
    if by_folds:
        n_sampled = max(n_sampled, min(_MAX_FOLD_SETS, _MAX_FOLD_CELLS // (spec.n_statistics or 1)))
    held_out = None if validation is None else validation.subset(validation.rows < n_sampled)
    if held_out is None or len(held_out) < _MIN_SETS_TO_BLEND:
        return 1.0, path

    is_internal = held_out.source is dataset.source  # and so the path is fitted on these sets too
    parts = [next(net.forward_iter(held_out)).double()]
    if spec.n_statistics and (len(sets) > 1 or not by_folds):
        sample = np.arange(min(n_sampled, len(sets)))
        fit = _fit_by_folds if by_folds else _fit_by_leaving_one_out
        path, left_out = fit(objective, dataset.source.statistics(sample), examples)
        rows = held_out.rows
        parts.append(left_out[rows] if is_internal else path(held_out.source.statistics(rows)))

    groups = usable_groups(sets) if is_internal else None
    blend = fit_blend(
        objective,
        torch.stack(parts),
        torch.tensor(held_out.y),
        torch.tensor(held_out.weights.max(0)).double(),
        trust_last=True,
        evenness=_HISTORY_EVENNESS if sets.cutoffs is not None and groups is not None else 0.0,
        n_independent=None if groups is None else len(np.unique(groups[held_out.rows])),
    )
    path.rescale(blend.weights[-1], blend.shift)
    return float(blend.weights[0]), path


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
