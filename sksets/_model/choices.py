"""The objective where exactly one element of each set is chosen."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksets._model.objectives import Objective


class ChoiceLoss(Objective):
    """The log loss of a softmax over each set, whose elements follow each other.

    An element's target says whether it is chosen, and whether it opens a set. The chosen one bears
    its set's loss, scaled so that the mean over the elements is about the mean over the sets.
    """

    kind = "choices"
    estimator_type = "regressor"
    total_curvature = 0.7
    mean_size: Tensor

    @classmethod
    def fit(cls, y: np.ndarray) -> Self:
        return cls(np.zeros(1), mean_size=np.array([1 / y[:, 1].mean()]))

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        chosen = (y[:, 0] * self.mean_size).to(outputs)
        return -chosen * _log_softmax(outputs[..., 0], y[:, 1])

    def response(self, outputs: Tensor) -> Tensor:
        """The logits, which mean something only beside those of their set."""
        return outputs

    def regression_target(self, y: Tensor) -> Tensor:
        evenly = _log_softmax(torch.zeros_like(y[:, 0]), y[:, 1]).exp()
        return (y[:, 0] - evenly)[:, None]


def _log_softmax(scores: Tensor, opens: Tensor) -> Tensor:
    """Within each set. There are at most as many sets as elements, so no count is read back."""
    sets = (opens.long().cumsum(0) - 1).expand_as(scores)
    highest = torch.zeros_like(scores).scatter_reduce(
        -1, sets, scores.detach(), "amax", include_self=False
    )
    shifted = scores - highest.gather(-1, sets)
    totals = torch.zeros_like(scores).scatter_add(-1, sets, shifted.exp())
    return shifted - totals.gather(-1, sets).log()
