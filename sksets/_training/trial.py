"""A short trial of the networks, which decides whether they get the rest of their time.

On histories, the networks take most of a fit and seldom add to the other paths. So they first train
briefly, on a schedule of their own, and go on only if the held-out sets gain from them. (Training
them on what the other paths left over showed less of that gain, in the same time.)
"""

from typing import NamedTuple, Self

import numpy as np
import torch

from sksets._model import Objective
from sksets._paths import MIN_GAIN, Stack, fit_blend, likelihood_gain
from sksets._training.batches import SetDataset
from sksets._training.budget import cost_in_elements
from sksets._training.calibration import held_out_outputs
from sksets._training.net import SetNet
from sksets._training.recipe import Recipe

_ELEMENTS = 400_000  # for each member: about three seconds for two, on one core
_MIN_SETS = 8000  # that it passes, counting repeats, however large they are
_MAX_BATCH_SIZE = 64  # a short schedule gains more from many steps than from large ones
_MAX_SHARE = 0.5  # of the planned work. A trial of more would save too little
_MIN_SHARE_OF_LOSS = 0.006  # that the networks must remove. Less did not show on later periods


class Trial(NamedTuple):
    n_sets: int  # the first so many, which it trains on
    n_epochs: int
    batch_size: int

    @classmethod
    def plan(cls, recipe: Recipe, sizes: np.ndarray) -> Self | None:
        """From the (n_tables, n_sets) sizes. None where the whole training is short."""
        n_sets, read = sizes.shape[1], np.clip(sizes, 1, recipe["max_set_size"])
        passed = max(_MIN_SETS, _ELEMENTS * n_sets / cost_in_elements(read, recipe["dim_hidden"]))
        n_epochs = max(1, round(passed / n_sets))
        if max(n_epochs, passed / n_sets) > _MAX_SHARE * recipe["max_epochs"]:
            return None
        return cls(min(n_sets, int(passed)), n_epochs, min(recipe["batch_size"], _MAX_BATCH_SIZE))


def networks_help(net: SetNet, objective: Objective, stack: Stack, dataset: SetDataset) -> bool:
    """Whether they lower the held-out loss of the other paths, enough and beyond chance."""
    found = held_out_outputs(net, stack, dataset, with_networks=True)
    if found is None:
        return True
    parts = torch.stack([found.networks, stack.total(found.by_path, len(found.y))])
    before, after = (
        fit_blend(objective, own, found.y, found.weights, trust_last=True).apply(own)
        for own in (parts[1:], parts)
    )
    worse, better = (objective.losses(own, found.y) @ found.weights for own in (before, after))
    gain = likelihood_gain(objective, before, after, found.y, found.weights, None)
    return gain > MIN_GAIN and bool(better < (1 - _MIN_SHARE_OF_LOSS) * worse)
