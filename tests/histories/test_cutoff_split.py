import pickle

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, group_sets
from sksets.model_selection import CutoffSplit
from tests.histories.tables import CLOCKS, length
from tests.refusals import refused_unless_allowed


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


@pytest.mark.parametrize("clock", ["zoned", "floats"])
@pytest.mark.parametrize(
    "form",
    [
        lambda event, days: np.column_stack([event, days]),
        lambda event, days: pd.DataFrame({"duration": days, "event": event}),
        lambda event, days: np.rec.fromarrays([event, days], names=["died", "days"]),
    ],
    ids=["array", "frame", "records"],
)
def test_no_duration_that_is_trained_on_may_reach_the_test_period(clock, form):
    X, event = sets_at([0, 0, 10, 10, 20, 20], clock), np.tile([True, False], 3)

    def split(days, allow=()):
        splitter = CutoffSplit(2, gap=length(10, clock), allow=allow)
        return list(splitter.split(X, form(event, np.array(days, float))))

    assert len(split([3, 10, 10, 10, 99, 99])) == 2
    assert len(split([50, 0, 50, 0, 50, 0])) == 2  # whether they bought, and for how much
    refused_unless_allowed(
        "overlapping_labels",
        "1 of the 4 training durations.*`horizon`",
        lambda allow: split([3, 10, 10, 11, 1, 1], allow),
    )


def test_a_gap_in_days_follows_the_clock():
    cutoffs = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo")
    sets = pd.DataFrame({"key": 0, "cutoff": cutoffs})
    rows = sets.rename(columns={"cutoff": "t"})
    X = group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff")
    assert [len(train) for train, _ in CutoffSplit(2, gap="1D").split(X)] == [1, 2]


def test_a_splitter_that_was_pickled_without_allow_still_splits():
    splitter = CutoffSplit(2, gap=0)
    del splitter.allow
    assert len(list(pickle.loads(pickle.dumps(splitter)).split(sets_at([1, 2, 3])))) == 2
