"""Cross-validation forward in time."""

from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from sksets._data import as_moments, moved, read_length, starts_of
from sksets._public_names import PickledByPublicName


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

    def __init__(self, n_splits: int = 3, *, gap: Any):
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=1)
        self.gap = gap

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the positions of the training and the test sets.

        Parameters
        ----------
        X : SetArray
            Sets built with ``group_sets(..., cutoff=...)``.
        y, groups : None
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
        splits = []
        for first, stop in pairwise(self._period_starts(counts)):
            train = np.flatnonzero((ranks < first) & (label_ends <= distinct[first]))
            if not len(train):
                raise ValueError(
                    f"The split that tests from the cutoff {X.cutoffs[np.argmax(ranks == first)]} "
                    f"has nothing to train on: no cutoff lies gap={self.gap!r} before it, as the "
                    f"earliest is {X.cutoffs.min()}. Add earlier cutoffs, or lower n_splits."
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
