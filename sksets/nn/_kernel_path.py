"""A path from a set's statistics straight to the outputs."""

from typing import Any

import torch
from torch import Tensor, nn


class KernelPath(nn.Module):
    """A linear map plus Laplace and Gaussian similarities to anchor sets.

    With no anchors and zero weights, as it starts, it adds nothing.
    """

    anchors: Tensor
    widths: Tensor
    linear: Tensor
    laplace: Tensor
    gaussian: Tensor
    offset: Tensor

    def __init__(self, n_statistics: int, n_outputs: int, n_anchors: int = 0):
        super().__init__()
        # Coefficients can be large and cancel, so they are summed in float64.
        self.register_buffer("anchors", torch.zeros(n_anchors, n_statistics))
        self.register_buffer("widths", torch.ones(2, dtype=torch.float64))
        self.register_buffer("linear", torch.zeros(n_statistics, n_outputs, dtype=torch.float64))
        self.register_buffer("laplace", torch.zeros(n_anchors, n_outputs, dtype=torch.float64))
        self.register_buffer("gaussian", torch.zeros(n_anchors, n_outputs, dtype=torch.float64))
        self.register_buffer("offset", torch.zeros(n_outputs, dtype=torch.float64))

    def forward(self, statistics: Tensor) -> Tensor:
        outputs = statistics.double() @ self.linear + self.offset
        if len(self.anchors):
            manhattan, squared = distances(statistics, self.anchors)
            outputs += (-manhattan / self.widths[0]).exp() @ self.laplace
            outputs += (-squared / self.widths[1]).exp() @ self.gaussian
        return outputs

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # The number of anchors is learned, so it comes with the weights.
        n_anchors = len(state_dict.get(prefix + "anchors", self.anchors))
        for name in ("anchors", "laplace", "gaussian"):
            buffer = getattr(self, name)
            setattr(self, name, buffer.new_zeros(n_anchors, buffer.shape[1]))
        super()._load_from_state_dict(state_dict, prefix, *args)


def distances(statistics: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Manhattan and squared Euclidean distances, in float64."""
    manhattan = torch.cdist(statistics, anchors, p=1).double()
    return manhattan, torch.cdist(statistics.double(), anchors.double()).square()
