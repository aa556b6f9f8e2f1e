"""Refusing codes for a missing target, and a few targets or weights that would decide a whole fit.

A heavy tail has dominant values too, and is no mistake. So a value is refused only if it lies
further out than the tail of the others would reach. Otherwise it gives a warning.
"""

import re

import numpy as np

from sksets._data.checks.refusals import is_allowed, refuse, refuse_or_warn
from sksets._data.checks.warning import ENOUGH
from sksets._data.store.store import Store

_MAX_WILD_SHARE = 0.02  # more are a part of the data, and no mistake
_GAP = 5  # times the next largest, for a value to stand apart
_MIN_SURPRISE = 9  # a tail gives such a gap about once in exp(9), or 8,000, samples
_MIN_TAIL = 10  # values below a cut, to tell how far their tail reaches
_MOST = 2 / 3  # of a sum. Weights that balance a rare class give it half
_MAX_WILD_WEIGHTS = 5  # more are a stratum or a rare class, which was weighted on purpose
_NINES = re.compile(r"-9|-?99+(\.9+)?")
_MIN_CODE_SHARE = 0.01  # of the targets. Fewer do harm only if they are wild
_FAR = 10  # times the range of the other targets, at which any repeated value is a code


def check_wild_targets(
    y: np.ndarray, weights: np.ndarray, sets: Store, name: str, fix: str | None
) -> None:
    """`y` is (n_sets, n_outputs). With no `fix`, the loss withstands extremes, but not a code."""
    rows = np.flatnonzero(weights > 0)
    for values in y[rows].T if len(rows) >= ENOUGH and not is_allowed("wild_targets") else ():
        for coded in (values == values.min(), values == values.max()):
            is_common = coded.sum() >= max(2, _MIN_CODE_SHARE * len(rows))
            if is_common and _is_code(values[coded][0], values[~coded]):
                refuse(
                    "wild_targets",
                    f"{_describe(name, values, np.flatnonzero(coded), rows, sets)}. That looks "
                    "like a code for a missing value. Drop those sets.",
                )
        halves = values / 2  # whose differences cannot overflow
        wild, is_mistake = _dominant(np.abs(halves - np.median(halves)), 2)
        if fix and len(wild):
            message = (
                f"{_describe(name, values, wild, rows, sets)}. That would decide the whole fit. "
                f"If it is a mistake, correct it or drop the set. Otherwise {fix}"
            )
            refuse_or_warn("wild_targets", message, is_mistake)


def _is_code(value: float, others: np.ndarray) -> bool:
    """Whether the least or the greatest value is none of the others' kind."""
    if value == 0 or len(np.unique(others)) < 3:  # as in a spend, or a list of prices
        return False
    is_only_negative = value < 0 <= others.min()
    if value == -1:  # which is also the next below a run of whole numbers
        return is_only_negative and bool((others % 1).any())
    distance = np.abs(others / 2 - value / 2).min() / np.ptp(others / 2)
    is_nines = _NINES.fullmatch(f"{value:.15g}")
    return (is_only_negative or distance > 1) if is_nines else distance > _FAR


def check_wild_weights(weights: np.ndarray, sets: Store) -> None:
    rows = np.flatnonzero(weights > 0)
    wild, is_mistake = _dominant(weights[rows], 1)
    if len(wild):
        message = (
            f"{_describe('sample_weight', weights[rows], wild, rows, sets)}. That outweighs them "
            "all together, so the model would learn little else. Cap the weights, for example "
            f"with numpy.minimum(sample_weight, {np.delete(weights, rows[wild]).max():g})."
        )
        refuse_or_warn("wild_weights", message, is_mistake and len(wild) <= _MAX_WILD_WEIGHTS)


def _dominant(sizes: np.ndarray, power: int) -> tuple[np.ndarray, bool]:
    """The few far above the rest that have most of the sum of powers, and if no tail has them."""
    if len(sizes) < ENOUGH or not sizes.any():
        return np.empty(0, int), False
    # Go down from the largest, and cut at the last wide gap that has most of the sum above it.
    order = np.argsort(-sizes, kind="stable")
    ordered, most = sizes[order] / sizes.max(), max(2, int(_MAX_WILD_SHARE * len(sizes)))
    upper, lower, totals = ordered[:most], ordered[1 : most + 1], (ordered**power).cumsum()
    is_cut = (upper > _GAP * lower) & (lower > 0) & (totals[:most] > _MOST * totals[-1])
    count = (1 + np.flatnonzero(is_cut)).max(initial=0)
    # In a tail, the k-th gap between the logarithms, times k, has the same exponential distribution
    # for each k. The gaps below the cut give its mean, which is Hill's estimate.
    logarithms = np.log(ordered[ordered > 0][: count + ENOUGH + 1])
    gaps = -np.diff(logarithms) * np.arange(1, len(logarithms))
    has_tail = count > 0 and len(gaps) - count >= _MIN_TAIL
    return order[:count], has_tail and gaps[count - 1] > _MIN_SURPRISE * gaps[count:].mean()


def _describe(
    name: str, values: np.ndarray, wild: np.ndarray, rows: np.ndarray, sets: Store
) -> str:
    """`values` are those of the sets at `rows`, and `wild` are places among them."""
    others = np.delete(values, wild)
    more = f" (and as wild for {len(wild) - 1:,} more)" if len(wild) > 1 else ""
    return (
        f"{name} is {values[wild[0]]:g} for set {sets.name_set(rows[wild[0]])}{more}, while the "
        f"rest lie between {others.min():g} and {others.max():g}"
    )
