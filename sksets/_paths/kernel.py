"""The kernel path: from a set's statistics straight to the outputs."""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sksets._encoding import statistics_sample_size
from sksets._model import NetworkSpec, SetBatch
from sksets._paths import kernel_by_folds, kernel_leaving_one_out, ridge
from sksets._paths.anchors import choose_anchors
from sksets._paths.base import Judge, Path, PathData, PathFit, Problem
from sksets._paths.distances import MANHATTAN, Terms, distances, plain_distances
from sksets._paths.ramps import Ramps

# A fit by folds is linear in the sets, so it takes more of them than an exact solution can.
_MAX_SETS = 2**18
_MAX_CELLS = 2**26  # of their statistics, which are held at once
_MAX_OUTPUTS = 2**21  # over all the sets. They are held for each penalty and fold
# Where each element has an output, the paths matter only on small data.
_MAX_ELEMENTS, _MAX_ELEMENT_CELLS = 20_000, 2**24

# For each set, on one core of a recent server.
_SECONDS_PER_SET = 3e-4
_SECONDS_PER_STATISTIC = 1e-6
_LINEAR_SECONDS_PER_STATISTIC = 4e-7


class KernelPath(Path):
    """offset + S·linear + ramps(S)·slopes + Σ exp(-d(S·r, anchors·r) / width)·coefficients

    S are a set's statistics, and the anchors rough copies of some. The sum is over kernels, each
    with its relevance r. Coefficients can be large and cancel, so they are in float64.
    """

    label = "kernel"
    offset: Tensor  # (n_outputs,)
    linear: Tensor  # (n_statistics, n_outputs)
    anchors: Tensor  # (n_anchors, n_statistics)
    # For each ramp
    ramp_columns: Tensor
    ramp_ends: Tensor  # (2, n_ramps)
    ramp_slopes: Tensor  # (n_ramps, n_outputs)
    # For each kernel
    metrics: Tensor
    relevance: Tensor  # (n_kernels, n_statistics)
    widths: Tensor
    coefficients: Tensor  # (n_kernels, n_anchors, n_outputs)

    def __init__(self, **buffers: Tensor):
        super().__init__(**buffers)
        self.exported_cells = self.anchors.numel() if MANHATTAN in self.metrics else 0
        # For each kernel: its metric, the statistics that it weighs, and its number of anchors.
        # As these are no tensors, an export can branch on them.
        self.layout = []
        for j, metric in enumerate(self.metrics.tolist()):
            relevance, is_used = self.relevance[j].numpy(), self.coefficients[j].any(1).numpy()
            read = None if (relevance == 1).all() else np.flatnonzero(relevance)
            self.layout.append((metric, read, max(1, len(np.trim_zeros(is_used, "b")))))

    @classmethod
    def of(cls, terms: Terms, anchors: Tensor) -> Self:
        """Kernels of no weight are left out, and so are the anchors that none uses."""
        offset, linear, kernels, ramps = terms
        none = Ramps(torch.zeros(0, dtype=torch.int64), offset[:0], offset[:0]), linear[:0]
        columns, lows, highs, slopes = map(
            torch.cat, zip(*((*own, slopes) for own, slopes in [none, *ramps]), strict=True)
        )
        kernels = [kernel for kernel in kernels if kernel.coefficients.any()]
        relevance, coefficients = linear.T[:0], linear.new_zeros(0, 0, len(offset))
        if kernels:
            relevance = torch.stack([kernel.relevance.double() for kernel in kernels])
            coefficients = pad_sequence([own.coefficients for own in kernels], batch_first=True)
        return cls(
            offset=offset,
            linear=linear,
            ramp_columns=columns,
            ramp_ends=torch.stack([lows, highs]),
            ramp_slopes=slopes,
            anchors=anchors[: coefficients.shape[1]].clone(),
            metrics=torch.tensor([kernel.metric for kernel in kernels], dtype=torch.int64),
            relevance=relevance,
            widths=linear.new_tensor([float(kernel.width) for kernel in kernels]),
            coefficients=coefficients,
        )

    @classmethod
    def applies(cls, spec: NetworkSpec) -> bool:
        return True

    @classmethod
    def seconds(cls, problem: Problem) -> np.ndarray | None:
        n_statistics = problem.spec.n_statistics
        if not n_statistics:
            return None
        limit = statistics_sample_size(n_statistics)
        if not problem.is_independent:
            held = _MAX_CELLS // n_statistics, _MAX_OUTPUTS // problem.spec.n_outputs
            limit = max(limit, min(_MAX_SETS, *held))
        return np.full(limit, _SECONDS_PER_SET + _SECONDS_PER_STATISTIC * n_statistics)

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        """Leaving one set out wastes no data, but would reward remembering the set's kin."""
        method = kernel_leaving_one_out if data.problem.is_independent else kernel_by_folds
        anchors = choose_anchors(data.statistics, data.keys)
        terms, out_of_fold = method.fit_kernels(data, anchors)
        return PathFit(cls.of(terms, anchors), out_of_fold[None], is_calibrated=True)

    def forward(self, batch: SetBatch) -> Tensor:
        outputs = batch.statistics.double() @ self.linear + self.offset
        if self.ramp_slopes.numel():
            ramps = Ramps(self.ramp_columns, self.ramp_ends[0], self.ramp_ends[1])
            outputs = outputs + ramps(batch.statistics).double() @ self.ramp_slopes
        measure = plain_distances if self.is_exported else distances
        for j, (metric, read, n_anchors) in enumerate(self.layout):
            points = [batch.statistics, self.anchors[:n_anchors]]
            if read is not None:
                columns = torch.tensor(read, device=outputs.device)
                weights = self.relevance[j].index_select(0, columns).to(batch.statistics)
                points = [own.index_select(1, columns) * weights for own in points]
            similarities = measure(metric, *points).div_(-self.widths[j]).exp_()
            outputs = outputs + similarities @ self.coefficients[j, :n_anchors]
        return outputs

    def rescale(self, weights: Tensor) -> None:
        self.offset *= weights
        self.linear *= weights
        self.ramp_slopes *= weights
        self.coefficients *= weights


class LinearPath(KernelPath):
    """The same with no kernel, for each element and its context. For a choice, a conditional logit.

    It comes first, so a kernel has a share only for what no linear model can say.
    """

    label = "linear"

    @classmethod
    def applies(cls, spec: NetworkSpec) -> bool:
        return spec.per_element

    @classmethod
    def seconds(cls, problem: Problem) -> np.ndarray:
        n_statistics = problem.spec.n_statistics
        limit = min(_MAX_ELEMENTS, _MAX_ELEMENT_CELLS // n_statistics)
        return np.full(limit, _LINEAR_SECONDS_PER_STATISTIC * n_statistics)

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        unit = data.statistics.shape[1] ** -0.5
        design = ridge.design_of(lambda own: unit * own, data.statistics)
        (slopes,), offset, out_of_fold = ridge.fit_by_folds(data, [(data.fold_masks, design)])
        path = cls.of(Terms(offset, unit * slopes.double(), [], []), data.statistics[:0])
        return PathFit(path, out_of_fold[None], is_calibrated=True)
