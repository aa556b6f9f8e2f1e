"""A moving average of the weights, which stands in for them between epochs.

At a high learning rate the weights are noisy, so an early epoch looks worse than it is. Their
average is about what a schedule that ended there would have given.
"""

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

_HORIZON = 0.1  # of the schedule. It shrinks towards the end, where the weights settle anyway


class WeightAverage:
    def __init__(self, weights: list[Tensor]):
        self.weights = [weight.detach() for weight in weights]  # views of the module's
        # In an epoch, the average. Between epochs, how far the trained weights are from it.
        self.kept = [torch.zeros_like(weight) for weight in self.weights]
        self.progress = 0.0

    def begin_epoch(self) -> None:
        """Put the trained weights back. A change that a callback made meanwhile stays."""
        average = [weight.clone() for weight in self.weights]
        torch._foreach_add_(self.weights, self.kept)
        self.kept = average

    def update(self, progress: float) -> None:
        passed, self.progress = progress - self.progress, progress
        horizon = min(_HORIZON, progress / 3, (1 - progress) / 3)
        decay = 1 - passed / horizon if 0 < passed < horizon else 0.0
        get_ema_multi_avg_fn(decay)(self.kept, self.weights, None)

    def end_epoch(self) -> None:
        lead = list(torch._foreach_sub(self.weights, self.kept))
        torch._foreach_copy_(self.weights, self.kept)
        self.kept = lead
