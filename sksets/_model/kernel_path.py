"""A path from a set's statistics straight to the outputs."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_CACHE_CELLS = 2**17


class Focus(NamedTuple):
    """A few statistics, each with a weight."""

    columns: Tensor
    weights: Tensor

    def distances(self, statistics: Tensor, anchors: Tensor) -> Tensor:
        return manhattan(*(x[:, self.columns] * self.weights for x in (statistics, anchors)))


class LatePath(nn.Module):
    """A path that is fitted after the networks, so that even its shapes come with its weights."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, buffer.new_zeros(state_dict.get(prefix + name, buffer).shape))
        super()._load_from_state_dict(state_dict, prefix, *args)


class KernelPath(LatePath):
    """A linear map, plus similarities to anchor sets under three kernels.

    They are Laplace and Gaussian kernels on all the statistics, and a Laplace kernel on those most
    related to the target. With no anchors and zero weights, as it starts, the path adds nothing.
    """

    anchors: Tensor
    focus_columns: Tensor
    focus_weights: Tensor
    widths: Tensor
    coefficients: Tensor
    linear: Tensor
    offset: Tensor

    def __init__(self, n_statistics: int, n_outputs: int):
        super().__init__()
        self.register_buffer("anchors", torch.zeros(0, n_statistics, dtype=torch.float32))
        self.register_buffer("focus_columns", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("focus_weights", torch.zeros(0, dtype=torch.float32))
        # Coefficients can be large and cancel, so they are summed in float64.
        self.register_buffer("widths", torch.ones(3, dtype=torch.float64))
        self.register_buffer("coefficients", torch.zeros(3, 0, n_outputs, dtype=torch.float64))
        self.register_buffer("linear", torch.zeros(n_statistics, n_outputs, dtype=torch.float64))
        self.register_buffer("offset", torch.zeros(n_outputs, dtype=torch.float64))

    def forward(self, statistics: Tensor, by_minimum: bool = True) -> Tensor:
        laplace = manhattan_by_minimum if by_minimum and statistics.is_cpu else manhattan
        outputs = statistics.double() @ self.linear + self.offset
        focused = Focus(self.focus_columns, self.focus_weights).distances
        for distances, width, coefficients in zip(
            (laplace, squared_euclidean, focused), self.widths, self.coefficients, strict=True
        ):
            # A kernel may use only the first anchors, or none.
            used = len(np.trim_zeros(coefficients.any(1).cpu().numpy(), "b"))
            if used:
                similarities = distances(statistics, self.anchors[:used]).div_(-width).exp_()
                outputs += similarities @ coefficients[:used]
        return outputs

    def rescale(self, weight: Tensor, shift: Tensor) -> None:
        """Anchors that no longer count are dropped."""
        self.linear *= weight
        self.coefficients *= weight
        self.offset = weight * self.offset + shift
        if not self.coefficients.any():
            self.anchors = self.anchors[:0].clone()
            self.coefficients = self.coefficients[:, :0].clone()


class FoldKernelPath(LatePath):
    """The kernel path of sets that come in groups: a Laplace kernel per fold of the groups.

    Each weighs the statistics by their relevance to the target. As it starts, it adds nothing.
    """

    anchors: Tensor  # (n_anchors, n_statistics)
    relevance: Tensor  # (n_folds, n_statistics)
    widths: Tensor  # (n_folds,)
    coefficients: Tensor  # (n_folds, n_anchors, n_outputs)
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("anchors", torch.zeros(0, dtype=torch.float32))
        for name in ("relevance", "widths", "coefficients", "offset"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float64))

    def forward(self, statistics: Tensor) -> Tensor | float:
        outputs = self.offset.expand(len(statistics), -1) if len(self.offset) else 0.0
        for relevance, width, coefficients in zip(
            self.relevance, self.widths, self.coefficients, strict=True
        ):
            distances = torch.cdist(statistics * relevance, self.anchors * relevance)
            outputs = outputs + distances.div_(-width).exp_() @ coefficients
        return outputs

    def rescale(self, weight: Tensor, shift: Tensor) -> None:
        self.coefficients *= weight
        self.offset = weight * self.offset + shift
        if not weight:
            for name in ("anchors", "relevance", "widths", "coefficients"):
                setattr(self, name, getattr(self, name).new_zeros(0))


def manhattan(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics, anchors, p=1).double()


def manhattan_by_minimum(statistics: Tensor, anchors: Tensor) -> Tensor:
    """|a - b| = a + b - 2 min(a, b). torch vectorises this on the CPU, and not `manhattan`."""
    side = max(1, math.isqrt(_CACHE_CELLS // statistics.shape[1]))
    minima = statistics.new_empty(len(statistics), len(anchors))
    for rows, results in zip(statistics[:, None].split(side), minima.split(side), strict=True):
        step = side * side // len(rows)
        for columns, result in zip(anchors.split(step), results.split(step, 1), strict=True):
            result.copy_(torch.minimum(rows, columns).sum(2))
    return (statistics.double().sum(1)[:, None] + anchors.double().sum(1)).sub_(minima, alpha=2)


def squared_euclidean(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics.double(), anchors.double()).square_()
