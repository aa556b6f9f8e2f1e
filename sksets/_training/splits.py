"""Which sets each member trains on, and which it holds out."""

import numpy as np

from sksets._data import Store, as_moments, warn_of_data
from sksets._runtime import Source
from sksets._training.batches import SetDataset
from sksets._training.examples import Examples

_MIN_GROUPS = 4
_MIN_GROUPS_WITH_CUTOFFS = 8  # with fewer, the latest cutoffs are the better test
_MAX_GROUP_SHARE = 0.9


def choose_held_out(examples: Examples, n_members: int, fraction: float, seed: int) -> np.ndarray:
    """An (n_members, n_sets) mask of held-out sets: whole groups, or else the latest, or any."""
    sets, y, rng = examples.sets, examples.y, np.random.default_rng(seed)
    groups = usable_groups(sets)
    if groups is not None:
        return _hold_out_groups(y, groups, n_members, fraction, rng)
    periods = time_order(sets)
    if periods is not None:
        first = max(np.quantile(periods, 1 - fraction, method="higher"), 1)
        return np.tile(periods >= first, (n_members, 1))
    if sets.groups is not None:
        warn_of_data(
            f"There are too few groups to hold some out: {sets.groups.nunique()}, the largest with "
            f"{sets.groups.value_counts().max()} of the {len(sets)} sets. Sets are held out at "
            "random instead, so the model may be overconfident on new groups. Pass sets of other "
            "groups as X_val."
        )
    return hold_out(y, n_members, fraction, rng)


def usable_groups(sets: Store) -> np.ndarray | None:
    """The number of each set's group, if there are enough groups to hold some out."""
    if sets.groups is None:
        return None
    groups = sets.groups.to_numpy()
    sizes = np.bincount(groups)
    needed = _MIN_GROUPS if time_order(sets) is None else _MIN_GROUPS_WITH_CUTOFFS
    return groups if len(sizes) >= needed and sizes.max() <= _MAX_GROUP_SHARE * len(sets) else None


def time_order(sets: Store) -> np.ndarray | None:
    """The rank of each set's cutoff among the distinct ones, if there are several."""
    if sets.cutoffs is None:
        return None
    distinct, ranks = np.unique(as_moments(sets.cutoffs), return_inverse=True)
    return ranks if len(distinct) > 1 else None


def assign_folds(sets: Store, n_folds: int) -> np.ndarray:
    """A fold per set: by group, or else by period, or else by place in the canonical order."""
    groups, periods = usable_groups(sets), time_order(sets)
    if groups is not None:
        return groups % n_folds
    if periods is not None:
        return periods * n_folds // (periods.max() + 1)
    return np.arange(len(sets)) % n_folds


def _hold_out_groups(
    y: np.ndarray, groups: np.ndarray, n_members: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    sizes = np.bincount(groups)
    means = np.bincount(groups, y if y.ndim == 1 else y.sum(1)) / sizes
    # A group with most of the sets, or with all those of a class, is needed for training.
    needed = sizes > len(y) / 2
    if y.ndim == 1:
        labels, owners = np.divmod(np.unique(y * len(sizes) + groups), len(sizes))
        needed[owners[np.bincount(labels)[labels] == 1]] = True
    held_out = np.zeros((n_members, len(sizes)), dtype=bool)
    held_out[:, ~needed] = hold_out(means[~needed, None], n_members, fraction, rng)
    return held_out[:, groups]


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
