"""The training sets in an order that depends only on their content."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data import Store, as_moments, fingerprints, hash_values, read_sets, span
from sksets._targets import Target

# Equal examples merge into one of their total weight, which makes a repeat the same as an integer
# weight. One that occurs more often than this keeps several copies, so that a common pattern is
# seen in both training and validation.
_MAX_MERGED = 8


class Examples(NamedTuple):
    sets: Store
    target: Target
    weights: np.ndarray  # with a mean of 1, except in partial_fit, where calls must compare


class Canonical(NamedTuple):
    sets: Store  # with their groups numbered from zero
    rows: np.ndarray
    weights: np.ndarray
    digest: str  # identifies the sets, targets and weights


def canonical_order(
    sets: Store, target: Target | None, weights: np.ndarray, rescale: bool
) -> Canonical:
    """Drop sets of no weight, merge equal examples, and order the rest by hash."""
    keys = fingerprints(sets)
    if target is not None:
        # The target is hashed as a set of one element.
        keys = keys * np.uint64(3) + fingerprints(read_sets(target.numbers[:, None]))
    rows = np.flatnonzero(weights > 0)
    if not len(rows):
        raise ValueError(
            "The sample weights are all zero. Give at least one set a positive weight."
        )
    keys, groups = _with_groups(keys[rows], sets.take(rows))
    keys, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    copies = -(-counts // _MAX_MERGED)
    merged = (np.bincount(inverse, weights[rows]) / copies).repeat(copies)
    if rescale:
        merged /= merged.max()
        merged /= merged.mean()
    digest = hashlib.sha256(keys.tobytes() + merged.tobytes()).hexdigest()
    kept = rows[first].repeat(copies)
    ordered = sets.take(kept)
    if groups is not None:
        group_numbers, _ = pd.factorize(groups[first])
        ordered = replace(ordered, groups=pd.Index(group_numbers.repeat(copies)))
    return Canonical(ordered, kept, merged, digest)


def _with_groups(keys: np.ndarray, sets: Store) -> tuple[np.ndarray, np.ndarray | None]:
    """Hashes that also tell cutoffs and groups apart, and a hash of each set's group.

    A group is known by its content, and a cutoff by its distance from the first, so that neither
    renaming the groups nor moving the calendar changes the fit.
    """
    if sets.cutoffs is not None:
        cutoffs = as_moments(sets.cutoffs)
        keys = hash_values(keys, span(cutoffs.min(keepdims=True), cutoffs))
    if sets.groups is None:
        return keys, None
    codes, labels = sets.groups.factorize()
    distinct = ~pd.DataFrame({"group": codes, "key": keys}).duplicated().to_numpy()
    totals = np.zeros(len(labels), np.uint64)
    np.add.at(totals, codes[distinct], keys[distinct])
    return hash_values(keys, totals[codes]), totals[codes]
