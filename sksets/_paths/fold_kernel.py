"""The kernel path of histories, and of other sets that come in groups."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sksets._data import Store
from sksets._encoding import statistics_sample_size
from sksets._model import NetworkSpec, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit
from sksets._paths.fold_kernel_fit import fit_fold_kernels
from sksets._paths.kernel_fit import kernel_seconds

_MAX_SETS = 30_000  # the fit is linear in the sets, so it takes more than an exact solution can
_MAX_CELLS = 2**25  # of their statistics, which are held at once


class FoldKernelPath(Path):
    """Laplace kernels for each fold, which weigh each statistic by its relevance to the target."""

    label = "kernel"
    serves_elements = True
    stores: ClassVar = {
        "anchors": torch.float32,
        "relevance": torch.float64,
        "widths": torch.float64,
        "coefficients": torch.float64,
        "offset": torch.float64,
    }
    anchors: Tensor  # (n_anchors, n_statistics)
    relevance: Tensor  # (n_kernels, n_statistics)
    widths: Tensor  # (n_kernels,)
    coefficients: Tensor  # (n_kernels, n_anchors, n_outputs)
    offset: Tensor  # (n_outputs,). A stored model may have nothing else

    @classmethod
    def applies(cls, sets: Store, spec: NetworkSpec) -> bool:
        return sets.groups is not None or sets.is_history or spec.per_element

    @classmethod
    def max_sets(cls, spec: NetworkSpec) -> int:
        affordable = min(_MAX_SETS, _MAX_CELLS // max(spec.n_statistics, 1))
        return max(affordable, statistics_sample_size(spec.n_statistics))

    @classmethod
    def seconds(cls, sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
        return kernel_seconds(len(sizes), spec.n_statistics)

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        weights, out_of_fold = fit_fold_kernels(
            data.objective,
            data.statistics,
            data.y,
            data.recency_weights,
            data.folds,
            data.n_candidate_statistics,
        )
        path = cls(data.spec)
        path.load_state_dict(weights)
        return PathFit(path, out_of_fold[None], is_calibrated=True)

    def forward(self, batch: SetBatch) -> Tensor:
        outputs = self.offset.expand(len(batch), -1)
        for relevance, width, coefficients in zip(
            self.relevance, self.widths, self.coefficients, strict=True
        ):
            distances = torch.cdist(batch.statistics * relevance, self.anchors * relevance)
            outputs = outputs + distances.div_(-width).exp_() @ coefficients
        return outputs

    def rescale(self, weights: Tensor) -> None:
        self.coefficients *= weights
        self.offset *= weights

    def for_export(self) -> nn.Module:
        return _Exported(self)


class _Exported(nn.Module):
    """ONNX has no operator for distances, so they come from products, for all folds at once."""

    def __init__(self, path: FoldKernelPath):
        super().__init__()
        self.path = path
        if len(path.widths):
            self.anchor_squares = nn.Buffer(path.relevance.square() @ path.anchors.square().T)

    def forward(self, batch: SetBatch) -> Tensor:
        path, statistics = self.path, batch.statistics
        if len(path.widths) == 0:
            return path.offset
        weighted = statistics * path.relevance[:, None].square()  # (n_kernels, B, n_statistics)
        squares = (weighted * statistics).sum(2, keepdim=True) + self.anchor_squares[:, None]
        distances = (squares - 2 * weighted @ path.anchors.T).relu().sqrt()
        similarities = (distances / -path.widths[:, None, None]).exp()
        return (similarities @ path.coefficients).sum(0) + path.offset
