"""Which sets each member trains on, and which it holds out."""

import numpy as np
from scipy.stats import rankdata

from sksets._data import Store, as_moments, refuse
from sksets._paths import N_FOLDS
from sksets._tasks import ChoiceTarget
from sksets._training.examples import Examples

_MIN_GROUPS_WITH_CUTOFFS = 8  # with fewer, the latest cutoffs are the better test
_MANY_CUTOFFS = 100  # with so many, sets are mostly single events, whose labels do not overlap
_MAX_GROUP_SHARE = 0.9  # beside a larger group, the others are too few to judge by


def choose_held_out(examples: Examples, n_members: int, fraction: float, seed: int) -> np.ndarray:
    """An (n_members, n_sets) mask of held-out sets: whole groups, or else the latest, or any."""
    sets = examples.sets
    groups, periods = _groups_to_hold_out(sets), time_order(sets)
    if groups is None and periods is not None:
        first = max(np.quantile(periods, 1 - fraction, method="higher"), 1)
        return np.tile(periods >= first, (n_members, 1))
    # Among the sets of a single group, there is no quirk that tells one group from another.
    if groups is None and sets.groups is not None and sets.groups.nunique() > 1:
        refuse(
            "few_groups",
            f"There are too few groups to hold some out: {sets.groups.nunique()}, the largest with "
            f"{sets.groups.value_counts().max()} of the {len(sets)} sets. With sets held out at "
            "random, the model would trust each group's quirks, and be overconfident on new "
            "groups. Pass sets of another group as X_val. If you will predict only for these "
            "groups, make the group a feature instead.",
        )
    groups = np.arange(len(sets)) if groups is None else groups

    # The groups that training can spare go in order of their targets, with ties at random, so that
    # evenly spaced ones cover all the targets.
    sizes = np.bincount(groups)
    strata = np.bincount(groups, examples.set_means(examples.target.strata[:, None])[:, 0]) / sizes
    is_needed = sizes > len(sets) / 2
    is_needed[examples.target.indispensable(groups[examples.owners])] = True
    spare = np.flatnonzero(~is_needed)
    order = spare[np.lexsort((np.random.default_rng(seed).random(len(spare)), strata[spare]))]
    return _deal(order, len(sizes), n_members, fraction)[:, groups]


def independent_units(examples: Examples, owners: np.ndarray) -> np.ndarray | None:
    """For some outputs, given their sets: which count as one example. None if each is its own."""
    groups = _groups_to_hold_out(examples.sets)
    if groups is not None:
        return groups[owners]
    return owners if isinstance(examples.target, ChoiceTarget) else None


def usable_groups(sets: Store) -> np.ndarray | None:
    """The number of each set's group, if there are enough groups to hold some out."""
    if sets.groups is None:
        return None
    groups = sets.groups.to_numpy()
    sizes = np.bincount(groups)
    needed = _MIN_GROUPS_WITH_CUTOFFS if sets.spans_periods else N_FOLDS
    if len(sizes) < needed or sizes.max() > _MAX_GROUP_SHARE * len(sets):
        return None
    return groups


def _groups_to_hold_out(sets: Store) -> np.ndarray | None:
    """None where periods are the better test.

    Under another key, the sets of one day share rows, whatever their groups. So a held-out group
    would reward remembering the day. A few cutoffs are no test, as their labels may overlap.
    """
    groups = usable_groups(sets)
    if groups is None or not sets.shares_histories or sets.cutoffs is None:
        return groups
    # Groups of the user's own choice are never split.
    are_keys = groups.max() + 1 == sets.ids.droplevel(-1).nunique()
    return None if are_keys and sets.cutoffs.nunique() >= _MANY_CUTOFFS else groups


def time_order(sets: Store) -> np.ndarray | None:
    """The rank of each set's cutoff among the distinct ones, if there are several."""
    if not sets.spans_periods:
        return None
    return np.unique(as_moments(sets.cutoffs), return_inverse=True)[1]


def recency_weights(examples: Examples) -> np.ndarray:
    """The weights, raised by up to e times for later cutoffs, as those to come are like them."""
    weights = examples.weights
    periods = time_order(examples.sets)
    if periods is not None:
        weights = weights * np.exp(rankdata(periods) / len(periods))
    return weights / weights.mean()


def assign_folds(sets: Store, n_folds: int) -> np.ndarray:
    """A fold per set: by group, or else by period, or else by place in the canonical order."""
    groups, periods = _groups_to_hold_out(sets), time_order(sets)
    if groups is not None:
        return groups % n_folds
    if periods is not None:
        return periods * n_folds // (periods.max() + 1)
    return np.arange(len(sets)) % n_folds


def _deal(order: np.ndarray, n_units: int, n_members: int, fraction: float) -> np.ndarray:
    """An (n_members, n_units) mask. Each member takes evenly spaced places of the order.

    Each starts one place after the last, so members take different ones while there are enough.
    """
    held_out = np.zeros((n_members, n_units), dtype=bool)
    if len(order) < 2:
        return held_out
    fraction = np.clip(fraction, 1 / len(order), 1 - 1 / len(order))
    half_a_gap = int(0.5 / fraction)
    places = np.arange(len(order) + 1) - np.arange(n_members)[:, None] + half_a_gap
    n_taken = np.floor(places * fraction + 1e-9)
    held_out[:, order] = np.diff(n_taken) > 0
    return held_out
