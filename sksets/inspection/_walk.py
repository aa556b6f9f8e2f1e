"""Sharing out the gap between the predictions for the reference sets and that for one set.

A *walk* turns a reference set into the set itself. Each step puts in some *parts* of the set, such
as an element, a column or a table's size, and those parts share the change in the prediction. The
mean over walks in random orders estimates Shapley values. The changes of a walk add up to its gap,
so the effects add up to the prediction less the base, however few the walks are.

`_by_element.py` and `_by_column.py` number the parts, and plan the steps.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sksets._data import Mix, Reference
from sksets.inspection._pool import Pool, Respond, predict_mixes

_MIN_WALKS = 4  # whatever they cost: two orders, each with its reverse


class Gap(NamedTuple):
    """What there is to explain of one set, and with what."""

    reference: Reference
    starts: np.ndarray  # the predictions for the reference sets
    prediction: float
    respond: Respond  # gives the one output that is explained

    @property
    def base(self) -> float:
        return float(self.reference.weights @ self.starts)


class Walk(NamedTuple):
    start: int  # the position of its reference set
    weight: float
    order: np.ndarray  # in which the set's elements or columns enter
    direction: int  # 1 or -1, in which it goes through the tables to change their sizes


class Step(NamedTuple):
    mix: Mix  # the set after the step
    parts: np.ndarray
    change: float = np.nan  # known once the step is taken


def choose_walks(gap: Gap, affordable: int, n_entering: int) -> list[Walk]:
    """Up to two from each reference set.

    Every second walk is the reverse of the one before, so that either of two parts comes first
    equally often. That removes much of the luck of the orders.
    """
    count = max(_MIN_WALKS, affordable // 2 * 2)
    starts, weights = np.arange(len(gap.starts)), gap.reference.weights
    if count < len(starts):
        starts, weights = _fewer_starts(gap, count)
    elif count >= 2 * len(starts):
        starts, weights = starts.repeat(2), weights.repeat(2) / 2
    rng, walks = np.random.default_rng(0), list[Walk]()
    for turn, (start, weight) in enumerate(zip(starts.tolist(), weights.tolist(), strict=True)):
        order = walks[-1].order[::-1] if turn % 2 else rng.permutation(n_entering)
        walks.append(Walk(start, weight, order, (-1) ** turn))
    return walks


def _fewer_starts(gap: Gap, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Some reference sets, evenly spaced by weight, and weights that give exactly the same base."""
    order = gap.starts.argsort(kind="stable")
    reached = gap.reference.weights[order].cumsum()
    chosen = order[reached.searchsorted((np.arange(count) + 0.5) / count)]
    # Some must lie on each side of the base, which a rare class moves beyond all the common sets.
    if gap.starts[chosen[-1]] <= gap.base:
        chosen[-1] = order[-1]
    if gap.starts[chosen[0]] > gap.base:
        chosen[0] = order[0]
    is_high = gap.starts[chosen] > gap.base
    if is_high.all() or not is_high.any():  # then they all predict the base
        return chosen, np.full(count, 1 / count)
    low, high = gap.starts[chosen[~is_high]].mean(), gap.starts[chosen[is_high]].mean()
    share = (gap.base - low) / (high - low)
    return chosen, np.where(is_high, share / is_high.sum(), (1 - share) / (~is_high).sum())


def take_walks(
    gap: Gap, pool: Pool, walks: list[Walk], plan: Callable[[Walk], Iterator[Step]], n_parts: int
) -> tuple[np.ndarray, list[Step]]:
    """The effect of each part, and all the steps with their changes.

    The plan of a walk has at least one step. Its last reaches the set itself, whose prediction is
    known, so that a huge set is never built or predicted again.
    """
    plans = [list(plan(walk)) for walk in walks]
    mixes = (step.mix for steps in plans for step in steps[:-1])
    predictions = iter(predict_mixes(pool.sets, mixes, gap.respond))
    effects, taken = np.zeros(n_parts), []
    for walk, steps in zip(walks, plans, strict=True):
        reached = [gap.starts[walk.start], *islice(predictions, len(steps) - 1), gap.prediction]
        for step, change in zip(steps, np.diff(reached), strict=True):
            effects[step.parts] += walk.weight * change / len(step.parts)
            taken.append(step._replace(change=change))
    return effects, taken
