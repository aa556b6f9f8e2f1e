"""What identifies a fit, so that processes agree on it and a killed one can resume."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sksets._data import warn_of_data
from sksets._training import Recipe, join_process_group

# These parameters do not shape the result.
_UNRELATED = ("callbacks", "checkpoint_dir", "verbose", "device", "n_jobs", "compile")


class Job:
    """One estimator with its parameters, fitted on one set of data."""

    def __init__(
        self,
        owner: str,
        params: dict[str, Any],
        data_digest: str,
        device: torch.device,
        seed: int | None,
    ):
        """`seed` is that of the model, if training continues from one."""
        self.device, self.folder = device, params["checkpoint_dir"]
        self.requested_seed = params["random_state"]
        params = {name: value for name, value in params.items() if name not in _UNRELATED}
        if isinstance(self.requested_seed, np.random.RandomState):
            # It advances, so that estimators which share it differ.
            self.requested_seed = int(self.requested_seed.randint(2**31)) if seed is None else seed
            params["random_state"] = self.requested_seed
        self.digest = hashlib.sha256(f"{owner}{params}{data_digest}".encode()).hexdigest()
        self.processes = join_process_group(device)
        self.processes.check_same_job(self.digest)

    def draw_seed(self) -> int:
        if self.requested_seed is not None:
            return int(self.requested_seed)
        if self.folder is not None:
            warn_of_data(
                "With random_state=None, checkpoint_dir fixes the seed, since a resumed fit must "
                "hold out the same sets. So every fit on this data gives the same model. Pass a "
                "random_state, and another for each fit that should differ."
            )
            return int(self.digest[:8], 16)
        return self.processes.broadcast(int(np.random.default_rng().integers(2**32)))

    def checkpoint(self, recipe: Recipe, first_epoch: int) -> Path | None:
        if self.folder is None:
            return None
        # On other hardware, "auto" may give networks of another shape.
        digest = hashlib.sha256(f"{self.digest}{replace(recipe, compile=False)}".encode())
        return Path(self.folder) / f"sksets-{digest.hexdigest()[:24]}-{first_epoch}.pt"
