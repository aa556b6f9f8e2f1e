"""What a model is fitted on, in an order that depends only on its content."""

import hashlib
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sksets._data import (
    Store,
    as_moments,
    expand,
    fingerprints,
    hash_values,
    read_sets,
    row_hashes,
    span,
    starts_of,
)
from sksets._tasks import Target

# Equal examples merge into one of their total weight, which makes a repeat the same as an integer
# weight. One that occurs more often than this keeps several copies, so that a common pattern is
# seen in both training and validation.
_MAX_MERGED = 8


class Examples(NamedTuple):
    """Sets, and a target for each of their *outputs*: one per set, or one per element."""

    sets: Store
    target: Target  # a row per output, set after set
    weights: np.ndarray  # of each set
    counts: np.ndarray  # of each set's outputs
    shares: np.ndarray  # each output's weight, over the mean in its set
    contents: np.ndarray  # a hash of each set
    hashes: np.ndarray  # of each set with its targets and shares

    @classmethod
    def of_sets(cls, sets: Store, target: Target, weights: np.ndarray) -> Self:
        ones = np.ones(len(sets), np.int64)
        return cls(sets, target, weights, ones, ones.astype(float), *_hashes(sets, target.numbers))

    @classmethod
    def of_elements(cls, sets: Store, target: Target, weights: np.ndarray) -> Self:
        """The weights are the elements' too."""
        owners = sets.tables[0].owners()
        of_sets = np.bincount(owners, weights, len(sets)) / np.maximum(sets.sizes, 1)
        shares = weights / np.where(of_sets > 0, of_sets, 1)[owners]
        # A sum of hashes says which element has which target, in whatever order they come.
        sums = np.zeros(len(sets), np.uint64)
        np.add.at(sums, owners, hash_values(row_hashes(sets.tables[0]), *target.numbers.T, shares))
        numbers = (sums >> np.uint64(12)).astype(float)[:, None]  # the bits that a float holds
        return cls(sets, target, of_sets, sets.sizes, shares, *_hashes(sets, numbers))

    @property
    def owners(self) -> np.ndarray:
        """The set of each output."""
        return np.arange(len(self.sets)).repeat(self.counts)

    def take(self, sets: np.ndarray) -> "Examples":
        outputs = expand(starts_of(self.counts)[sets], self.counts[sets])
        return Examples(
            self.sets.take(sets),
            self.target.take(outputs),
            self.weights[sets],
            self.counts[sets],
            self.shares[outputs],
            self.contents[sets],
            self.hashes[sets],
        )

    def scores(self, n_sets: int) -> np.ndarray:
        """The target's, for each of the first sets."""
        first = self.take(np.arange(n_sets))
        return first.set_means(first.target.scores())

    def set_means(self, values: np.ndarray) -> np.ndarray:
        """From (n_outputs, k) to (n_sets, k). An output of no weight may have any target."""
        sums = np.add.reduceat(values * self.shares[:, None], starts_of(self.counts))
        return sums / self.counts[:, None]


def canonical_order(examples: Examples, rescale: bool) -> tuple[Examples, str]:
    """Drop sets of no weight, merge equal examples, and order the rest by hash.

    So weights equal repeats, and any leading slice serves as a random sample. The groups come out
    numbered from zero. With `rescale`, the weights get a mean of 1. The digest identifies it all.
    """
    rows = np.flatnonzero(examples.weights > 0)
    if not len(rows):
        raise ValueError(
            "The sample weights are all zero. Give at least one set a positive weight."
        )
    keys, groups = _with_groups(examples.hashes[rows], examples.sets.take(rows))
    keys, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    copies = -(-counts // _MAX_MERGED)
    merged = (np.bincount(inverse, examples.weights[rows]) / copies).repeat(copies)
    if rescale:
        merged /= merged.max()
        merged /= merged.mean()
    ordered = examples.take(rows[first].repeat(copies))._replace(weights=merged)
    if groups is not None:
        group_numbers = pd.Index(pd.factorize(groups[first])[0].repeat(copies))
        ordered = ordered._replace(sets=replace(ordered.sets, groups=group_numbers))
    return ordered, hashlib.sha256(keys.tobytes() + merged.tobytes()).hexdigest()


def _hashes(sets: Store, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the (n_sets, k) targets, and with each row of them hashed as a set of one element."""
    contents = fingerprints(sets)
    if not targets.size:
        return contents, contents
    return contents, contents * np.uint64(3) + fingerprints(read_sets(targets[:, None]))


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
