"""The kernel path of independent sets: from a set's statistics straight to the outputs."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sksets._data import Store
from sksets._encoding import statistics_sample_size
from sksets._model import NetworkSpec, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit
from sksets._paths.distances import Focus, manhattan, manhattan_by_minimum, squared_euclidean
from sksets._paths.kernel_fit import fit_kernels, kernel_seconds


class KernelPath(Path):
    """A linear map, plus similarities to anchor sets under three kernels.

    They are Laplace and Gaussian kernels on all the statistics, and a Laplace kernel on those most
    related to the target. Each is cheap, and some tasks lean on each. It starts with no anchors and
    zero weights, and so adds only its offset.
    """

    label = "kernel"
    # Coefficients can be large and cancel, so they are summed in float64.
    stores: ClassVar = {
        "anchors": torch.float32,
        "focus_columns": torch.int64,
        "focus_weights": torch.float32,
        "widths": torch.float64,
        "coefficients": torch.float64,
        "linear": torch.float64,
        "offset": torch.float64,
    }
    anchors: Tensor  # (n_anchors, n_statistics)
    focus_columns: Tensor
    focus_weights: Tensor
    widths: Tensor  # (3,)
    coefficients: Tensor  # (3, n_anchors, n_outputs)
    linear: Tensor  # (n_statistics, n_outputs)
    offset: Tensor  # (n_outputs,)

    def __init__(self, spec: NetworkSpec):
        super().__init__(spec)
        self.by_minimum = spec.constants.manhattan_by_minimum
        self.anchors = self.anchors.new_zeros(0, spec.n_statistics)
        self.widths = self.widths.new_ones(3)
        self.coefficients = self.coefficients.new_zeros(3, 0, spec.n_outputs)
        self.linear = self.linear.new_zeros(spec.n_statistics, spec.n_outputs)
        self.offset = self.offset.new_zeros(spec.n_outputs)

    @classmethod
    def applies(cls, sets: Store, spec: NetworkSpec) -> bool:
        # Leaving one set out rewards a fit that remembers the set's group.
        return sets.groups is None and not sets.is_history

    @classmethod
    def max_sets(cls, spec: NetworkSpec) -> int:
        return statistics_sample_size(spec.n_statistics)

    @classmethod
    def seconds(cls, sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
        return kernel_seconds(len(sizes), spec.n_statistics)

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        weights, out_of_fold = fit_kernels(data.objective, data.statistics, data.y, data.weights)
        path = cls(data.spec)
        path.load_state_dict(weights)
        if not path.coefficients.any():  # the linear map predicts alone
            path.anchors = path.anchors[:0].clone()
            path.coefficients = path.coefficients[:, :0].clone()
        return PathFit(path, out_of_fold[None], is_calibrated=True)

    @property
    def focus(self) -> Focus:
        return Focus(self.focus_columns, self.focus_weights)

    @property
    def exported_cells(self) -> int:
        return self.anchors.numel()

    def forward(self, batch: SetBatch) -> Tensor:
        statistics = batch.statistics
        outputs = statistics.double() @ self.linear + self.offset
        laplace = manhattan_by_minimum if self.by_minimum and statistics.is_cpu else manhattan
        metrics = (laplace, squared_euclidean, self.focus.distances)
        for metric, width, coefficients in zip(
            metrics, self.widths, self.coefficients, strict=True
        ):
            # A kernel may use only the first anchors, or none.
            n_used = len(np.trim_zeros(coefficients.any(1).cpu().numpy(), "b"))
            if n_used:
                similarities = metric(statistics, self.anchors[:n_used]).div_(-width).exp_()
                outputs += similarities @ coefficients[:n_used]
        return outputs

    def rescale(self, weights: Tensor) -> None:
        self.linear *= weights
        self.coefficients *= weights
        self.offset *= weights

    def for_export(self) -> nn.Module:
        return _Exported(self)


class _Exported(nn.Module):
    """ONNX has no operator for distances, so they are written out."""

    def __init__(self, path: KernelPath):
        super().__init__()
        self.path = path
        self.is_used = path.coefficients.flatten(1).any(1).tolist()
        self.focused_anchors = nn.Buffer(path.focus.select(path.anchors))
        self.anchor_squares = nn.Buffer(path.anchors.square().sum(1))

    def forward(self, batch: SetBatch) -> Tensor:
        path, statistics = self.path, batch.statistics
        if statistics.shape[1] == 0:
            return path.offset.expand(statistics.shape[0], -1)
        outputs = statistics @ path.linear + path.offset
        metrics = (self._manhattan, self._squared_euclidean, self._focused)
        for j, metric in enumerate(metrics):
            if self.is_used[j]:
                similarities = (metric(statistics) / -path.widths[j]).exp()
                outputs = outputs + similarities @ path.coefficients[j]
        return outputs

    def _manhattan(self, statistics: Tensor) -> Tensor:
        return (statistics[:, None] - self.path.anchors).abs().sum(2)

    def _squared_euclidean(self, statistics: Tensor) -> Tensor:
        products = (self.path.anchors @ statistics.T).T
        return statistics.square().sum(1, keepdim=True) + self.anchor_squares - 2 * products

    def _focused(self, statistics: Tensor) -> Tensor:
        focused = self.path.focus.select(statistics)
        return (focused[:, None] - self.focused_anchors).abs().sum(2)
