"""The training sets in an order that depends only on their content."""

import hashlib
from typing import NamedTuple

import numpy as np

from sksets._data import Store, fingerprints, read_sets

# Equal examples merge into one of their total weight, which makes a repeat the same as an integer
# weight. One that occurs more often than this keeps several copies, so that a common pattern is
# seen in both training and validation.
_MAX_MERGED = 8


class Examples(NamedTuple):
    sets: Store
    y: np.ndarray
    weights: np.ndarray  # with a mean of 1, except in partial_fit, where calls must compare


class Canonical(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    digest: str  # identifies the sets, targets and weights


def canonical_order(
    sets: Store, y: np.ndarray | None, weights: np.ndarray, rescale: bool
) -> Canonical:
    """Drop sets of no weight, merge equal examples, and order the rest by hash."""
    keys = fingerprints(sets)
    if y is not None:
        keys = keys * np.uint64(3) + fingerprints(read_sets(y.reshape(len(y), 1, -1).astype(float)))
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
