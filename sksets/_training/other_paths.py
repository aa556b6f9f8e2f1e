"""Fitting the kernel path and the rare-element path, and weighing them against each other."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from sksets._encoding import statistics_sample_size
from sksets._model import FoldKernelPath, KernelPath, Objective, RarePath
from sksets._runtime import FittedModel, Source
from sksets._training import time_limit
from sksets._training.batches import SetDataset
from sksets._training.blending import Blend, fit_blend
from sksets._training.costs import kernel_seconds, rare_seconds
from sksets._training.examples import Examples
from sksets._training.fold_kernel_fit import N_FOLDS, fit_fold_kernel_path
from sksets._training.kernel_fit import fit_kernel_path
from sksets._training.rare_fit import fit_rare_path, member_outputs
from sksets._training.splits import assign_folds, time_order, usable_groups
from sksets._training.time_limit import TimeLimit

_RECENCY = 1.0  # the latest sets weigh e times as much as the earliest in the kernel path
_MAX_FOLD_SETS, _MAX_FOLD_CELLS = 30_000, 2**25
_LARGE_SET = 64  # in smaller sets, attention finds a rare element by itself
_MAX_RARE_OUTPUTS = 100  # training costs the square of the number of detectors
_MIN_RARE_EVIDENCE = 3.0  # the log-likelihood that the rare-element path must add to be kept
_MIN_SETS_TO_GIVE_UP = 500  # on fewer, a path that would help may not show it halfway

Path = KernelPath | FoldKernelPath


class OtherPaths(NamedTuple):
    """Paths whose outputs add up, fitted on the first `n_sets` training sets."""

    kernel: Path
    rare: RarePath | None
    left_out: dict[str, Tensor]  # by path, each set's outputs from a fit without it
    n_sets: int

    def outputs(self, sets: SetDataset) -> dict[str, Tensor]:
        """By path, the outputs for sets other than the training sets."""
        outputs = (
            {"kernel": self.kernel(sets.source.statistics(sets.rows))} if self.left_out else {}
        )
        if self.rare is not None:
            outputs["rare elements"] = member_outputs(self.rare, sets).mean(0)
        return outputs


def fit_other_paths(
    model: FittedModel, objective: Objective, source: Source, examples: Examples, limit: TimeLimit
) -> OtherPaths:
    """`objective` is the model's, on the CPU."""
    spec, sets = model.module.spec, examples.sets
    has_folds = sets.is_history or sets.groups is not None
    n_sets = statistics_sample_size(spec.n_statistics)
    if has_folds:
        n_sets = max(n_sets, min(_MAX_FOLD_SETS, _MAX_FOLD_CELLS // (spec.n_statistics or 1)))
    if not spec.n_statistics or len(sets) < 2:
        return OtherPaths(KernelPath(spec.n_statistics, spec.n_outputs), None, {}, n_sets)

    n_sets = limit.affordable(kernel_seconds(min(n_sets, len(sets)), spec), time_limit.KERNEL)
    tries_rare = (
        not sets.is_history and has_large_sets(sets.sizes) and spec.n_outputs <= _MAX_RARE_OUTPUTS
    )
    if tries_rare:  # which takes at least three passes
        passes = 3 * rare_seconds(sets.sizes[:n_sets], spec)
        n_sets = limit.affordable(passes, time_limit.RARE_ELEMENTS)
    fit = _fit_by_folds if has_folds else _fit_by_leaving_one_out
    kernel, left_out = fit(objective, source.statistics(np.arange(n_sets)), examples)
    paths = OtherPaths(kernel, None, {"kernel": left_out}, n_sets)
    return (
        _with_rare_path(paths, model, objective, source, examples, limit) if tries_rare else paths
    )


def has_large_sets(sizes: np.ndarray) -> bool:
    return bool(np.quantile(sizes, 0.75) > _LARGE_SET)


def _with_rare_path(
    paths: OtherPaths,
    model: FittedModel,
    objective: Objective,
    source: Source,
    examples: Examples,
    limit: TimeLimit,
) -> OtherPaths:
    """The paths as they are, unless the rare-element path helps the kernel path."""
    rows, of_kernel = np.arange(paths.n_sets), paths.left_out["kernel"]
    y, weights = examples.y[rows], examples.weights[rows]
    folds = assign_folds(examples.sets, N_FOLDS)[rows]
    members = SetDataset(source, rows, y, (folds != np.arange(N_FOLDS)[:, None]) * weights)
    groups = usable_groups(examples.sets)

    def blend_with(directions: Tensor, rows: np.ndarray) -> tuple[Blend, Tensor]:
        """The blend on some sets, and how much it raises the log-likelihood above the kernel's."""
        target, shares = torch.tensor(y[rows]), torch.tensor(weights[rows] / weights[rows].sum())
        evidence = len(rows) if groups is None else len(np.unique(groups[rows]))
        parts = torch.cat([directions, of_kernel[None, rows]])
        blend = fit_blend(objective, parts, target, shares, trust_last=True, n_independent=evidence)
        before, after = (
            objective.negative_log_likelihood(objective.losses(outputs, target) @ shares)
            for outputs in (of_kernel[rows], blend.apply(parts))
        )
        return blend, (before - after) * evidence * (blend.weights[0] > 0)

    def left_out(outputs: Tensor, rows: np.ndarray) -> Tensor:
        return outputs.unflatten(0, (-1, N_FOLDS))[:, folds[rows], np.arange(len(rows))]

    def helping(directions: Tensor, rows: np.ndarray) -> Tensor:
        if not directions.isfinite().all():
            return torch.zeros(len(directions), dtype=torch.bool)
        gains = [blend_with(one[None], rows)[1] for one in directions]
        return torch.stack(gains) > _MIN_RARE_EVIDENCE

    def is_promising(rows: np.ndarray, outputs: Tensor) -> bool:
        return len(rows) < _MIN_SETS_TO_GIVE_UP or bool(
            helping(left_out(outputs, rows), rows).any()
        )

    rare = fit_rare_path(model, members, time_limit.RARE_ELEMENTS * limit.seconds, is_promising)
    if rare is None:
        return paths
    own = left_out(member_outputs(rare, members), rows)
    helps = helping(own, rows)
    if not helps.any():
        return paths
    blend, _ = blend_with(own * helps[:, None, None], rows)
    by_direction, kernel_weight = blend.weights[:-1] * helps, blend.weights[-1]
    rare.rescale(len(own) * by_direction.repeat_interleave(N_FOLDS))
    paths.kernel.rescale(kernel_weight, blend.shift)
    weighted = {
        "kernel": kernel_weight * of_kernel + blend.shift,
        "rare elements": torch.tensordot(by_direction, own, 1),
    }
    return paths._replace(rare=rare, left_out=weighted)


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
