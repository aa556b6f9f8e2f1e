"""Reporting progress: a bar in terminals and notebooks, and plain lines elsewhere."""

import sys
import time
from typing import Any

from skorch.callbacks import Callback
from tqdm import tqdm

_LAYOUT = "Training |{bar:20}| epoch {n_fmt}/{total_fmt}{postfix}, {remaining} left"


class Progress(Callback):
    bar_: Any = None

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.started_ = time.monotonic()
        self.resumed_at_ = len(net.history) - net.run_.first_epoch
        if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
            self.bar_ = tqdm(total=net.max_epochs, initial=self.resumed_at_, bar_format=_LAYOUT)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        epoch = net.history[-1]
        losses = f"loss {epoch['train_loss']:.4f}"
        if "valid_loss" in epoch:
            losses += f", validation {epoch['valid_loss']:.4f}"
        if self.bar_ is not None:
            self.bar_.set_postfix_str(losses, refresh=False)
            self.bar_.update()
            return
        line = tqdm.format_meter(
            len(net.history) - net.run_.first_epoch,
            net.max_epochs,
            time.monotonic() - self.started_,
            ascii=" #",
            bar_format=_LAYOUT,
            postfix=losses,
            initial=self.resumed_at_,
        )
        print(line, flush=True)

    def close(self) -> None:
        if self.bar_ is not None:
            self.bar_.close()
            self.bar_ = None
