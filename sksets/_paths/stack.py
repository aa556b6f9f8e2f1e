"""Stacking: weighing each new predictor against the sum of those before it."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sksets._paths.base import Path, PathData, PathFit, ReadBatches
from sksets._paths.blending import Blend, fit_blend

_MIN_GAIN = 3.0  # the log-likelihood that a part must add, which chance seldom does


class Stack:
    """Paths on the CPU, whose outputs add up with a shift. They saw the first `n_sets` sets."""

    def __init__(self, n_sets: int, n_outputs: int):
        self.n_sets = n_sets
        self.paths: dict[str, Path] = {}
        self.out_of_fold: dict[str, Tensor] = {}  # by path, (n_sets, n_outputs)
        self.shift = torch.zeros(n_outputs, dtype=torch.float64)

    def try_path(self, name: str, path_type: type[Path], data: PathData) -> None:
        """Fit a path, and add those of its parts that improve the stack."""
        fit = path_type.fit(data, partial(self._helps, data))
        if fit is None:
            return
        fit.path.cpu()
        if fit.is_calibrated and not self.paths:
            self.paths[name] = fit.path
            self.out_of_fold[name] = fit.out_of_fold.mean(0)
        else:
            self._blend_in(name, fit, data)

    def rescale(self, blend: Blend) -> None:
        """Apply a blend whose last part is the stack's total."""
        weight = blend.weights[-1]
        self.shift = weight * self.shift + blend.shift
        if weight == 0:  # then no prediction should pay for the paths
            self.paths.clear()
            self.out_of_fold.clear()
        for name, path in self.paths.items():
            path.rescale(weight)
            self.out_of_fold[name] = weight * self.out_of_fold[name]

    def total(self, by_path: Mapping[str, Tensor], n_sets: int) -> Tensor:
        """(n_sets, n_outputs): the sum of the paths' outputs and the shift."""
        return sum(by_path.values(), self.shift.expand(n_sets, -1))

    @torch.no_grad()
    def outputs(self, batches: ReadBatches, n_sets: int, device: torch.device) -> dict[str, Tensor]:
        """By path, the outputs for sets that it never saw."""
        by_path = {}
        for name, path in self.paths.items():
            by_path[name] = self.shift.new_empty(n_sets, len(self.shift))
            path.to(device)
            for positions, batch in batches(np.arange(n_sets)):
                by_path[name][positions] = path(batch).cpu().double()
            path.cpu()
        return by_path

    def _blend_in(self, name: str, fit: PathFit, data: PathData) -> None:
        rows = np.arange(len(data))
        parts = fit.out_of_fold
        helps = self._helps(data, parts, rows)
        if not helps.any():
            return
        blend, _ = self._blend(data, parts * helps[:, None, None], rows)
        self.rescale(blend)
        weights = blend.weights[:-1] * helps
        fit.path.rescale(len(parts) * weights)  # it takes the mean of its parts
        self.paths[name] = fit.path
        self.out_of_fold[name] = torch.tensordot(weights, parts, 1)

    def _helps(self, data: PathData, parts: Tensor, rows: np.ndarray) -> Tensor:
        """For each part alone, whether it raises the log-likelihood beyond chance."""
        if not parts.isfinite().all():  # its training diverged
            return torch.zeros(len(parts), dtype=torch.bool)
        verdicts = []
        for part in parts:
            blend, gain = self._blend(data, part[None], rows)
            verdicts.append(bool(blend.weights[0] > 0) and gain > _MIN_GAIN)
        return torch.tensor(verdicts)

    def _blend(self, data: PathData, parts: Tensor, rows: np.ndarray) -> tuple[Blend, float]:
        """The blend of some parts with the stack, and the log-likelihood that it gains."""
        objective, y = data.objective, data.y[rows]
        shares = data.weights[rows] / data.weights[rows].sum()
        n_independent = len(rows) if data.groups is None else len(np.unique(data.groups[rows]))
        total = self.total(self.out_of_fold, len(data))[rows]
        stacked = torch.cat([parts, total[None]])
        blend = fit_blend(
            objective, stacked, y, shares, trust_last=True, n_independent=n_independent
        )
        before = objective.negative_log_likelihood(objective.losses(total, y) @ shares)
        blended = blend.apply(stacked)
        after = objective.negative_log_likelihood(objective.losses(blended, y) @ shares)
        return blend, float(before - after) * n_independent
