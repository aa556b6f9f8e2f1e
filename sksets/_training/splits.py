"""Which sets each member trains on, and which it holds out."""

import numpy as np

from sksets._runtime import Source
from sksets._training.batches import SetDataset
from sksets._training.examples import Examples


def hold_out(
    y: np.ndarray, n_members: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """An (n_members, n_sets) mask of the sets that each member validates on and never trains on.

    Members take different sets while there are enough, evenly spread over the target. A class
    with one set is never held out.
    """
    is_class = y.ndim == 1
    order = np.lexsort((rng.random(len(y)), y if is_class else y.sum(1)))
    if is_class:
        order = order[np.bincount(y)[y[order]] > 1]
    held_out = np.zeros((n_members, len(y)), dtype=bool)
    if len(order) < 2:
        return held_out
    fraction = min(max(fraction, 1 / len(order)), 1 - 1 / len(order))
    places = np.arange(len(order) + 1) - np.arange(n_members)[:, None] + int(0.5 / fraction)
    held_out[:, order] = np.diff(np.floor(places * fraction + 1e-9)) > 0
    return held_out


def dataset_of(source: Source, examples: Examples, mask: np.ndarray, rescale: bool) -> SetDataset:
    """The sets that any member takes, by an (n_members, n_sets) mask."""
    rows = np.flatnonzero(mask.any(0))
    weights = mask[:, rows] * examples.weights[rows]
    return SetDataset(source, rows, examples.y[rows], weights / (weights.mean() if rescale else 1))
