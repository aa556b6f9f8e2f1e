"""Resuming a fit that was killed."""

import pickle
from pathlib import Path
from typing import Any

import torch
from skorch.callbacks import Callback
from skorch.history import History

from sksets._data import replacing
from sksets._persistence import plain_history
from sksets._training.net import SetNet
from sksets._training.stopping import BestEpoch


class Checkpoint(Callback):
    """Writes all that the next epoch depends on, after each epoch."""

    def __init__(self, path: Path, best: BestEpoch | None):
        self.path, self.best = path, best

    def on_epoch_end(self, net: SetNet, **kwargs: Any) -> None:
        if net.run_ is None or net.run_.processes.rank:
            return
        average = net.run_.average
        state = {
            "weights": net.module_.state_dict(),
            "optimizer": net.optimizer_.state_dict(),
            "history": plain_history(net.history),
            "best": None if self.best is None else self.best.state_,
            "average": average and {"kept": average.kept, "progress": average.progress},
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file:
            torch.save(state, file)

    def resume(self, net: SetNet) -> None:
        assert net.run_ is not None
        state = net.run_.processes.broadcast(self._read())
        if state is None:
            return
        net.module_.load_state_dict(state["weights"])
        net.optimizer_.load_state_dict(state["optimizer"])
        net.history = History(state["history"])
        if self.best is not None:
            self.best.state_ = state["best"]
        if net.run_.average is not None:
            net.run_.average.kept = [lead.to(net.device) for lead in state["average"]["kept"]]
            net.run_.average.progress = state["average"]["progress"]

    def _read(self) -> dict[str, Any] | None:
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except FileNotFoundError:
            return None
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"The checkpoint {self.path} is damaged. Delete it to start this fit afresh."
            ) from error
