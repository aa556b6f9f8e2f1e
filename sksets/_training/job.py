"""What identifies a fit, so that processes agree on it and a killed one can resume."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sksets._data import warn_of_data
from sksets._training.distributed import join_process_group
from sksets._training.recipe import Recipe

# These parameters do not shape the result.
_UNRELATED = ("callbacks", "checkpoint_dir", "verbose", "device", "n_jobs", "compile")


class Job:
    """One call of fit or partial_fit: an estimator with its parameters, on one set of data."""

    def __init__(
        self,
        owner: str,
        params: dict[str, Any],
        data_digest: str,
        device: torch.device,
        incremental: bool,
        seed: int | None,
    ):
        """partial_fit is `incremental`. `seed` is the model's, if training continues from one."""
        self.params, self.device, self.incremental = params, device, incremental
        self.is_first = seed is None
        self.folder = None if incremental else params["checkpoint_dir"]
        requested = params["random_state"]
        if isinstance(requested, np.random.RandomState):
            # It advances, so that estimators which share it differ.
            requested = int(requested.randint(2**31)) if seed is None else seed
        related = {name: value for name, value in params.items() if name not in _UNRELATED}
        related["random_state"] = requested
        self.digest = hashlib.sha256(f"{owner}{related}{data_digest}".encode()).hexdigest()
        self.processes = join_process_group(device)
        self.processes.check_same_job(self.digest)
        self.seed = self._draw_seed(requested) if seed is None else seed

    def checkpoint(self, recipe: Recipe, first_epoch: int) -> Path | None:
        if self.folder is None:
            return None
        # On other hardware, "auto" may give networks of another shape.
        digest = hashlib.sha256(f"{self.digest}{recipe | {'compile': False}}".encode())
        return Path(self.folder) / f"sksets-{digest.hexdigest()[:24]}-{first_epoch}.pt"

    def _draw_seed(self, requested: int | None) -> int:
        if requested is not None:
            return int(requested)
        if self.folder is not None:
            warn_of_data(
                "With random_state=None, checkpoint_dir fixes the seed, since a resumed fit must "
                "hold out the same sets. So every fit on this data gives the same model. Pass a "
                "random_state, and another for each fit that should differ."
            )
            return int(self.digest[:8], 16)
        return self.processes.broadcast(int(np.random.default_rng().integers(2**32)))
