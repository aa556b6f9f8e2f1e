"""Keeping the best epoch, and stopping when it lies far behind."""

import math
from typing import Any

import torch
from skorch.callbacks import Callback
from torch import Tensor

from sksets._training.net import SetNet, StopTraining

_MIN_PATIENCE, _MIN_AUTO_PATIENCE = 8, 3
_MIN_GAIN = 1e-3  # relative; a smaller one is kept, but does not renew the patience
_SHRINKAGES = [2 ** (-step / 4) for step in range(16)]


def choose_patience(max_epochs: int, is_auto: bool) -> int:
    """How many epochs may bring no gain. Whoever names the epochs expects most of them to run."""
    if is_auto:
        return max(_MIN_AUTO_PATIENCE, max_epochs // 5)
    return max(_MIN_PATIENCE, max_epochs // 2)


class BestEpoch(Callback):
    """Judges epochs by the validation loss at the best shrinkage of the outputs.

    The raw loss rises as a network grows overconfident, often while its ranking still improves,
    and calibration later removes the overconfidence.
    """

    def __init__(self, patience: int):
        self.patience = patience

    def initialize(self) -> "BestEpoch":
        self.state_: dict[str, Any] = {"loss": math.inf, "mark": math.inf, "waited": 0}
        return self

    def on_epoch_end(self, net: SetNet, **kwargs: Any) -> None:
        assert net.run_ is not None
        outputs, y, weights = net.run_.validated
        losses = [(net.criterion_.losses(outputs * s, y) * weights).mean() for s in _SHRINKAGES]
        loss = net.run_.processes.broadcast(torch.stack(losses).min().item())
        net.history.record("calibrated_loss", loss)
        state = self.state_
        state["waited"] += 1
        if loss < state["loss"]:
            state["loss"], state["weights"] = loss, copied_weights(net)
        if loss < state["mark"] * (1 - _MIN_GAIN):
            state["mark"], state["waited"] = loss, 0
        if state["waited"] >= self.patience:
            raise StopTraining

    def on_train_end(self, net: SetNet, **kwargs: Any) -> None:
        if "weights" in self.state_:
            net.module_.load_state_dict(self.state_.pop("weights"))


def copied_weights(net: SetNet) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in net.module_.state_dict().items()}
