"""Cross-validation forward in time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from sksets._data import (
    DAY,
    Allow,
    as_moments,
    moved,
    read_length,
    read_outcomes,
    refuse,
    span,
    starts_of,
    with_allow,
)
from sksets._public_names import PickledByPublicName

# Of the censored sets, that have a duration. Those at the last cutoff may have none.
_FOLLOWED = 0.5
_ROUNDING = 1e-6  # of a duration, which may have been stored in single precision


class CutoffSplit(PickledByPublicName, BaseCrossValidator, module="sksets.model_selection"):
    """Test on later cutoffs than those trained on, as a model is used.

    The distinct values of ``X.cutoffs`` are cut into ``n_splits + 1`` consecutive periods with
    about equal numbers of sets. Each period but the first is tested on once, after training on the
    cutoffs that lie at least `gap` before it.

    Parameters
    ----------
    n_splits : int, default=3
        The number of splits.
    gap : str, timedelta, pandas.DateOffset or number
        The horizon of the target, such as ``"90D"``. With less, the training targets would
        describe the test period. It may be 0.
    allow : str or list of str, default=()
        The checks whose :class:`~sksets.DataError` is not raised.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksets import group_sets
    >>> from sksets.model_selection import CutoffSplit
    >>> orders = pd.DataFrame({"customer": "al", "day": [1, 12]})
    >>> sets = pd.DataFrame({"customer": "al", "cutoff": [10, 20, 30, 40, 50, 60]})
    >>> X = group_sets(orders, "customer", sets=sets, time="day", cutoff="cutoff")
    >>> [(train.tolist(), test.tolist()) for train, test in CutoffSplit(2, gap=20).split(X)]
    [([0], [2, 3]), ([0, 1, 2], [4, 5])]
    """

    allow: Allow = ()  # for a splitter that was pickled without it

    def __init__(self, n_splits: int = 3, *, gap: Any, allow: Allow = ()):
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=1)
        self.gap = gap
        self.allow = allow

    @with_allow
    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the positions of the training and the test sets.

        Parameters
        ----------
        X : SetArray
            Sets built with ``group_sets(..., cutoff=...)``.
        y : array-like, default=None
            The target. If it holds times to an event, none that is trained on may reach into the
            test period.
        groups : None
            Ignored.

        Returns
        -------
        iterator of (ndarray, ndarray)
            The splits, earliest first.
        """
        if getattr(X, "cutoffs", None) is None:
            raise ValueError(
                "CutoffSplit needs sets with cutoffs. Build X with "
                "group_sets(..., time=..., cutoff=...)."
            )
        cutoffs = as_moments(X.cutoffs)
        gap = read_length(self.gap, "gap", cutoffs.dtype.kind == "M", allow_zero=True)
        label_ends = moved(cutoffs, gap, getattr(X.cutoffs, "tz", None))
        distinct, ranks, counts = np.unique(cutoffs, return_inverse=True, return_counts=True)
        durations = _durations(y, len(cutoffs)) * (DAY if cutoffs.dtype.kind == "M" else 1)
        splits = []
        for first, stop in pairwise(self._period_starts(counts)):
            train = np.flatnonzero((ranks < first) & (label_ends <= distinct[first]))
            if not len(train):
                raise ValueError(
                    f"The split that tests from the cutoff {X.cutoffs[np.argmax(ranks == first)]} "
                    f"has nothing to train on: no cutoff lies gap={self.gap!r} before it, as the "
                    f"earliest is {X.cutoffs.min()}. Add earlier cutoffs, or lower n_splits."
                )
            is_late = durations[train] * (1 - _ROUNDING) > span(cutoffs[train], distinct[[first]])
            if is_late.any():
                refuse(
                    "overlapping_labels",
                    f"{is_late.sum():,} of the {len(train):,} training durations end after the "
                    f"cutoff {X.cutoffs[np.argmax(ranks == first)]}, so they describe the test "
                    "period. Make the labels with a `horizon` in future_targets, and pass the same "
                    "length as `gap`.",
                )
            splits.append((train, np.flatnonzero((ranks >= first) & (ranks < stop))))
        return iter(splits)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : None
            Ignored.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits

    def _period_starts(self, counts: np.ndarray) -> list[int]:
        """The first distinct cutoff of each test period, and then their number."""
        if len(counts) <= self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} needs {self.n_splits + 1} distinct cutoffs, but X has "
                f"{len(counts)}. Add cutoffs, or lower n_splits."
            )
        before, starts = starts_of(counts), [0]
        for remaining in range(self.n_splits, 0, -1):
            # Share out what is left equally, so that one crowded cutoff skews no later period.
            done = before[starts[-1]]
            nearest = np.abs(before - done - (counts.sum() - done) / (remaining + 1)).argmin()
            starts.append(int(np.clip(nearest, starts[-1] + 1, len(counts) - remaining)))
        return [*starts[1:], len(counts)]


def _durations(y: Any, n_sets: int) -> np.ndarray:
    """Those of a target that is a time to an event, in days for timestamps. Zeros for any other.

    A set without its event was followed for some time. That tells such a target from a flag beside
    an amount, or from two flags.
    """
    with suppress(ValueError, TypeError):
        if np.shape(y)[1:] == (2,) or np.asarray(y).dtype.kind in "Vm":  # records, or timedeltas
            events, durations = read_outcomes(y).T
            is_followed = durations[events == 0] > 0
            are_times = len(events) == n_sets and not np.isin(durations, (0, 1)).all()
            if are_times and is_followed.sum() >= _FOLLOWED * len(is_followed):
                return durations
    return np.zeros(n_sets)
