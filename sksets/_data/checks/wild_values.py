"""Warnings about a few targets or weights that would decide a whole fit."""

import numpy as np

from sksets._data.checks.warning import ENOUGH, warn_of_data
from sksets._data.store.store import Store

_MAX_WILD_SHARE = 0.02  # more are a part of the data, and no mistake
_MAX_CODE_SHARE = 0.3  # of the targets, if they all hold one code such as -999
_GAP = 5  # times the next largest. The largest values of a heavy tail lie closer than that


def warn_of_wild_targets(
    y: np.ndarray, weights: np.ndarray, sets: Store, name: str, fix: str
) -> None:
    """`y` is (n_sets, n_outputs), under a loss that grows faster than the error."""
    rows = np.flatnonzero(weights > 0)
    for values in y[rows].T if len(rows) else ():
        halves = values / 2  # whose differences cannot overflow
        distances = np.abs(halves - np.median(halves))
        found = _dominant(distances, 2, _MAX_CODE_SHARE)
        is_code = len(np.unique(values[found])) == 1 and values[found[0]] != 0
        if len(found) and not is_code:  # only a code may fill so many of the targets
            found = _dominant(distances, 2)
        wild = rows[found]
        if len(wild):
            own, others = values[rows.searchsorted(wild[0])], values[~np.isin(rows, wild)]
            warn_of_data(
                f"{name} is {own:g} for set {sets.name_set(wild[0])}{_and_others(wild)}, while the "
                f"rest lie between {others.min():g} and {others.max():g}. That would decide the "
                f"whole fit. If it is a mistake, correct it or drop the set. Otherwise {fix}"
            )
            return


def warn_of_wild_weights(weights: np.ndarray, sets: Store) -> None:
    rows = np.flatnonzero(weights > 0)
    wild = rows[_dominant(weights[rows], 1)]
    if len(wild):
        warn_of_data(
            f"sample_weight is {weights[wild[0]]:g} for set {sets.name_set(wild[0])}"
            f"{_and_others(wild)}, which outweighs all the rest together, so the model would learn "
            f"little else. Cap the weights, for example with numpy.minimum(sample_weight, "
            f"{np.delete(weights, wild).max():g})."
        )


def _dominant(sizes: np.ndarray, power: int, share: float = _MAX_WILD_SHARE) -> np.ndarray:
    """The few that lie far above the rest, and have most of the sum of the powers."""
    if len(sizes) < ENOUGH or not sizes.any():
        return np.empty(0, int)
    # Go down from the largest, and cut at the last wide gap that has over half the sum above it.
    order = np.argsort(-sizes, kind="stable")
    ordered, most = sizes[order] / sizes.max(), max(2, int(share * len(sizes)))
    upper, lower, totals = ordered[:most], ordered[1 : most + 1], (ordered**power).cumsum()
    counts = 1 + np.flatnonzero(
        (upper > _GAP * lower) & (lower > 0) & (totals[:most] > totals[-1] / 2)
    )
    return order[: counts.max(initial=0)]


def _and_others(wild: np.ndarray) -> str:
    return f" (and as wild for {len(wild) - 1:,} more)" if len(wild) > 1 else ""
