"""Stacking: weighing each new predictor against the sum of those before it."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sksets._model import SetBatch
from sksets._paths.base import Path, PathData, PathFit
from sksets._paths.blending import Blend, fit_blend, likelihood_gain
from sksets._progress import begin_step

_MIN_GAIN = 3.0  # the log-likelihood that a part must add, which chance seldom does


class Stack:
    """Paths on the CPU, whose outputs add up with a shift. They saw the first `n_sets` sets."""

    def __init__(self, n_sets: int, n_outputs: int):
        self.n_sets = n_sets
        self.paths: dict[str, Path] = {}
        self.out_of_fold: dict[str, Tensor] = {}  # by path, (n_sets, n_outputs)
        self.shift = torch.zeros(n_outputs, dtype=torch.float64)
        self.gain = 0.0  # in log-likelihood, over the best constant

    def try_path(self, name: str, path_type: type[Path], data: PathData) -> None:
        """Fit a path, and add those of its parts that improve the stack."""
        begin_step(f"Trying the path {path_type.label!r}")
        fit = path_type.fit(data, partial(self._helps, data))
        if fit is None:
            return
        if fit.is_calibrated and not self.paths:
            self.paths[name] = fit.path
            self.out_of_fold[name] = fit.out_of_fold.mean(0)
        else:
            self._blend_in(name, fit, data)
        total = self.total(self.out_of_fold, len(data))
        self.gain = likelihood_gain(
            data.objective, 0 * total, total, data.y, data.weights, data.groups
        )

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
    def outputs(
        self, batches: Iterable[tuple[np.ndarray, SetBatch]], n_sets: int, device: torch.device
    ) -> dict[str, Tensor]:
        """By path, the outputs for sets that it never saw."""
        paths = copy.deepcopy(self.paths)  # which stay on the CPU
        by_path = {name: self.shift.new_empty(n_sets, len(self.shift)) for name in paths}
        for positions, batch in batches if paths else ():
            for name, path in paths.items():
                by_path[name][positions] = path.to(device)(batch).cpu().double()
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
        if weights.any():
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
        y, weights = data.y[rows], data.weights[rows]
        groups = None if data.groups is None else data.groups[rows]
        total = self.total(self.out_of_fold, len(data))[rows]
        stacked = torch.cat([parts, total[None]])
        blend = fit_blend(data.objective, stacked, y, weights, trust_last=True, groups=groups)
        blended = blend.apply(stacked)
        return blend, likelihood_gain(data.objective, total, blended, y, weights, groups)
