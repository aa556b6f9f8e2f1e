"""Sets whose own key never repeats, beside a table of shops whose rows they share."""

import numpy as np
import pandas as pd
import pytest

from sksets import group_sets
from sksets._data import read_sets
from sksets._estimators.seen_periods import check_periods, note_periods
from tests.refusals import refused_unless_allowed

RNG, N = np.random.default_rng(0), 200


def dates():
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(10**7, size=N), "s")


ORDERS = pd.DataFrame({"order": range(N), "shop": np.arange(N) % 4, "ordered": dates()})
TABLES = {
    "items": pd.DataFrame({"order": range(N), "weight": RNG.random(N)}),
    "sales": pd.DataFrame({"shop": np.arange(N) % 4, "at": dates()}),
}


def group(**options):
    by, time = {"items": "order", "sales": "shop"}, {"items": None, "sales": "at"}
    return group_sets(TABLES, by, sets=ORDERS, time=time, **options)


def check_split(X, is_test):
    check_periods(note_periods(read_sets(X[~is_test])), read_sets(X[is_test]), "X", is_test=True)


def test_a_forgotten_cutoff_is_refused():
    refused_unless_allowed("unused_cutoff", "cutoff='ordered'", lambda allow: group(allow=allow))


def test_a_random_split_is_refused_but_not_one_by_time_or_by_shop():
    X = group(cutoff="ordered")
    check_split(X, X.cutoffs > X.cutoffs.mean())
    check_split(group(cutoff="ordered", groups="shop"), np.arange(N) % 4 == 0)
    with pytest.raises(ValueError, match=r"later cutoff.*CutoffSplit\(gap=...\)\. "):
        check_split(X, np.arange(N) % 3 == 0)
