"""The statistics of histories and their scaling, against plain twins."""

import numpy as np
import pandas as pd

from sksets._data import read_sets
from sksets._encoding import HistoryEncoding
from sksets._encoding.history.ranks import RankScaler
from tests.histories.tables import group, shop, visible


def test_statistics_equal_a_loop_over_the_sets():
    tables, sets = shop(clock="floats", n_rows=30, cutoffs=[25, 40])
    store = read_sets(group(tables, sets, window=20)[0])
    options = {"statistics": True, "keep_constant": False, "networks_alone": False}
    encoding = HistoryEncoding.fit(store, n_read=2, **options)
    statistics, timeline = encoding.statistics[0], encoding._timelines(store)[0]
    with np.errstate(all="ignore"):
        timings, values = statistics.timing(timeline), statistics.values(timeline)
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
        fading = [np.exp(-ages / age) for age in statistics.decay_ages]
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
    scaler = RankScaler.fit(raw[:200], keep_constant=False)
    assert scaler.kept.tolist() == [0, 4]
    for j, ranks in enumerate(scaler.transform(raw)[0].T):
        expected = np.interp(raw[:, scaler.kept[j]], scaler.knots[j], scaler.ranks[j])
        np.testing.assert_allclose(ranks, np.nan_to_num(expected), atol=1e-12)
        exact = pd.Series(raw[:200, scaler.kept[j]]).rank(pct=True)
        assert exact.corr(pd.Series(ranks[:200])) > 0.999
