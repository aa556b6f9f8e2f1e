"""A path from a set's statistics straight to the outputs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Focus(NamedTuple):
    """A few statistics, each with a weight."""

    columns: Tensor
    weights: Tensor

    def distances(self, statistics: Tensor, anchors: Tensor) -> Tensor:
        return manhattan(*(x[:, self.columns] * self.weights for x in (statistics, anchors)))


class KernelPath(nn.Module):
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

    def forward(self, statistics: Tensor) -> Tensor:
        outputs = statistics.double() @ self.linear + self.offset
        if len(self.anchors):
            focused = Focus(self.focus_columns, self.focus_weights).distances
            for j, distances in enumerate((manhattan, squared_euclidean, focused)):
                similarities = (distances(statistics, self.anchors) / -self.widths[j]).exp_()
                outputs += similarities @ self.coefficients[j]
        return outputs

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # These shapes are learned, so they come with the weights.
        for name in ("anchors", "focus_columns", "focus_weights", "coefficients"):
            buffer = getattr(self, name)
            setattr(self, name, buffer.new_zeros(state_dict.get(prefix + name, buffer).shape))
        super()._load_from_state_dict(state_dict, prefix, *args)


def manhattan(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics, anchors, p=1).double()


def squared_euclidean(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics.double(), anchors.double()).square_()
