import pickle

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, group_sets
from sksets.model_selection import CutoffSplit
from tests.histories.tables import CLOCKS, length


def sets_at(days, clock="integers"):
    sets = pd.DataFrame({"key": range(len(days)), "cutoff": CLOCKS[clock](days)})
    rows = pd.DataFrame({"key": [0], "t": CLOCKS[clock]([0])})
    return group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff")


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(("gap", "last_trained"), [(0, [20, 40, 60]), (20, [10, 30, 50])])
def test_each_period_is_tested_after_a_gap(clock, gap, last_trained):
    days = np.random.default_rng(0).permutation(np.arange(10, 90, 10).repeat(3))
    splitter = pickle.loads(pickle.dumps(CutoffSplit(gap=gap and length(gap, clock))))
    splits = list(splitter.split(sets_at(days, clock)))
    assert [sorted(set(days[test])) for _, test in splits] == [[30, 40], [50, 60], [70, 80]]
    for (train, _), last in zip(splits, last_trained, strict=True):
        assert train.tolist() == np.flatnonzero(days <= last).tolist()


@pytest.mark.parametrize(
    ("counts", "tested"),
    [([1, 1, 1, 1, 4, 4], [4, 4]), ([50, 1, 1], [1, 1]), ([1, 1, 50], [1, 50])],
)
def test_periods_hold_about_equal_numbers_of_sets_and_at_least_one(counts, tested):
    X = sets_at(np.arange(len(counts)).repeat(counts))
    assert [len(test) for _, test in CutoffSplit(2, gap=0).split(X)] == tested


@pytest.mark.parametrize(
    ("X", "gap", "message"),
    [
        (sets_at([1, 2, 3]), 2, "nothing to train on"),
        (sets_at([1, 2]), 0, "needs 3 distinct cutoffs"),
        (sets_at([1, 2, 3]), -1, "zero or a positive"),
        (sets_at([1, 2, 3], "naive"), 90, "with its unit"),
        (SetArray(np.ones((3, 1, 1))), 0, "needs sets with cutoffs"),
    ],
)
def test_impossible_splits_say_why(X, gap, message):
    with pytest.raises(ValueError, match=message):
        CutoffSplit(2, gap=gap).split(X)
