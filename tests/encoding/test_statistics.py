"""The statistics and their scaling, against plain twins."""

import numpy as np
import pandas as pd

from sksets import SetArray, group_sets
from sksets._data import read_sets
from sksets._encoding import Needs, fit_encoding
from sksets._encoding.kinds.categories import FIRST_LEVEL
from sksets._encoding.statistics.operations import Aggregate
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.statistics.spans import ByLevel
from tests.histories.tables import group, shop, visible
from tests.internals import raw_statistics


def test_the_statistics_of_plain_sets_equal_a_group_by():
    rng = np.random.default_rng(0)
    X = SetArray([rng.normal(size=(size, 1)) for size in (3, 1, 8)])
    store = read_sets(X)
    encoding = fit_encoding(store, None, Needs())
    numbers = encoding.encode(store, np.float64).tables[0].numbers[:-1]  # without the null row
    grouped = pd.DataFrame(numbers).groupby(np.arange(3).repeat(X.sizes))
    parts = grouped.mean(), grouped.sum(), grouped.std(ddof=0), grouped.min(), grouped.max()
    np.testing.assert_allclose(
        raw_statistics(encoding, store, encoding.statistics),
        np.column_stack([X.sizes, np.log1p(X.sizes), *parts]),
    )


def test_statistics_by_level_equal_a_pivot_table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": np.arange(80) // 4, "name": rng.choice([*"abc"], 80)})
    rows["value"] = np.where(rng.random(80) < 0.1, np.nan, rng.normal(size=80))
    store = read_sets(group_sets(rows, "key"))
    encoding = fit_encoding(store, None, Needs())
    commonest = encoding.tables[0].kinds["category"].levels[0][:2]
    for reduction in ("mean", "min", "max"):
        operation = Aggregate(0, "raw", reduction, by=ByLevel(0, FIRST_LEVEL, 2), column=0)
        expected = rows.pivot_table("value", "key", "name", reduction)[commonest]
        np.testing.assert_allclose(raw_statistics(encoding, store, [operation]), expected)


def test_the_statistics_of_histories_equal_a_loop_over_the_sets():
    tables, sets = shop(clock="floats", n_rows=30, cutoffs=[25, 40])
    store = read_sets(group(tables, sets, window=20)[0])
    encoding = fit_encoding(store, None, Needs(n_read=2))
    rhythm, *aggregates = (own for own in encoding.statistics if own.table == 0)
    timings, values = (raw_statistics(encoding, store, own) for own in ([rhythm], aggregates))
    weightings = {own.weighting for own in aggregates if own.weighting}
    decay_ages = sorted(own.rate for own in weightings if own.kind == "age")
    assert len(decay_ages) > 1
    for key, cutoff, timing, value in zip(
        sets["key"], sets["cutoff"], timings, values, strict=True
    ):
        rows = visible(tables["orders"], "at", key, cutoff, 20)
        ages, x, is_first = cutoff - rows["at"], rows["amount"], ~rows["at"].duplicated()
        gaps, young, old = np.diff(rows["at"].unique()), ages.min(), ages.max()
        expected = [young, old, old - young, ages.mean(), ages.std(ddof=0)]
        expected += [gaps.mean(), gaps.max(), gaps[-1], gaps.std(), young / gaps.mean()]
        expected += [ages.nunique() / old, young / old, len(rows) / ages.nunique()]
        np.testing.assert_allclose(timing, expected)

        ranks, expected = ages.rank(method="dense") - 1, [x.min(), x.max()]
        fading = [np.exp(-ages / age) for age in decay_ages]
        for w in (ranks * 0 + 1, *fading, 1.0 * (ranks == 0), 0.7**ranks):
            known = w[x.notna()].sum()
            expected += [w.sum(), w[is_first].sum(), (w * x).sum()]
            expected += [(w * x).sum() / known if known else np.nan, known / w.sum()]
        np.testing.assert_allclose(value, expected)


def test_ranks_equal_interpolation_and_useless_statistics_are_dropped():
    rng = np.random.default_rng(0)
    skewed, tied = rng.lognormal(0, 3, 300), rng.integers(3, size=300)
    raw = np.column_stack([skewed, 2 * skewed, np.ones(300), np.full(300, np.nan), tied])
    raw = raw.astype(np.float32).astype(float)
    raw[:30, :2] = np.nan
    keys = [np.arange(200)] * raw.shape[1]
    scaler = StatisticScaler.fit_with_ranks(raw[:200], keys, keep_constant=False)
    assert scaler.kept.tolist() == [0, 4]
    for j, ranks in enumerate(scaler.transform(raw)[1].T):
        expected = np.interp(raw[:, scaler.kept[j]], scaler.knots[j], scaler.ranks[j])
        np.testing.assert_allclose(ranks, np.nan_to_num(expected), atol=1e-12)
        exact = pd.Series(raw[:200, scaler.kept[j]]).rank(pct=True)
        assert exact.corr(pd.Series(ranks[:200])) > 0.999
