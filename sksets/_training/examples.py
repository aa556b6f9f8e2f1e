"""The training sets in an order that depends only on their content, and who holds out which."""

import hashlib
from typing import NamedTuple

import numpy as np

from sksets._data import SetArray, fingerprints

# Equal examples merge into one of their total weight, which makes a repeat the same as an integer
# weight. One that occurs more often than this keeps several copies, so that a common pattern is
# seen in both training and validation.
_MAX_MERGED = 8


class Examples(NamedTuple):
    sets: SetArray
    y: np.ndarray
    weights: np.ndarray  # with a mean of 1, except in partial_fit, where calls must compare


class Canonical(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    digest: str  # identifies the sets, targets and weights


def canonical_order(
    sets: SetArray, y: np.ndarray | None, weights: np.ndarray, rescale: bool
) -> Canonical:
    """Drop sets of no weight, merge equal examples, and order the rest by hash."""
    keys = fingerprints(sets)
    if y is not None:
        keys = keys * np.uint64(3) + fingerprints(SetArray(y.reshape(len(y), 1, -1).astype(float)))
    rows = np.flatnonzero(weights > 0)
    if not len(rows):
        raise ValueError(
            "The sample weights are all zero. Give at least one set a positive weight."
        )
    keys, first, inverse, counts = np.unique(
        keys[rows], return_index=True, return_inverse=True, return_counts=True
    )
    copies = -(-counts // _MAX_MERGED)
    merged = (np.bincount(inverse, weights[rows]) / copies).repeat(copies)
    if rescale:
        merged /= merged.max()
        merged /= merged.mean()
    digest = hashlib.sha256(keys.tobytes() + merged.tobytes()).hexdigest()
    return Canonical(rows[first].repeat(copies), merged, digest)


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
