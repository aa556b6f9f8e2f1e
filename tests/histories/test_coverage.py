"""Labels whose period the data does not cover, text as an event, and calendar months."""

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning
from sksets.model_selection import CutoffSplit
from tests.data.contents import fit, read_for_predict
from tests.histories.sales import MONTHS, cut, labels, sales

SALES, BUSY = sales(), sales(rate=1)
MONTH = pd.DateOffset(months=1)


def without(table, first, last, keep_every=10**9):
    is_stray = np.arange(len(table)) % keep_every == keep_every - 1
    return table[~table["at"].between(first, last) | is_stray]


@pytest.mark.parametrize(
    ("table", "among"),
    [
        (without(SALES, "2024-03-01", "2024-03-25"), None),
        (without(SALES, "2023-10-01", "2024-04-01"), None),
        (without(BUSY, "2024-03-01", "2024-04-25", keep_every=200), None),
        (without(SALES, "2023-01-01", "2023-08-10"), SALES),
        (without(SALES, "2024-09-20", "2025-01-01", keep_every=150), None),
        (without(BUSY, "2024-09-20", "2025-01-01", keep_every=100), None),
    ],
    ids=["hole", "long hole", "thin hole", "late start", "stray dates", "many stray dates"],
)
def test_a_period_that_the_table_does_not_cover_is_told(table, among):
    with pytest.warns(DataWarning, match="'at' of `elements` has few rows or none from 202"):
        labels(table, among=among)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("horizon", ["1D", "7D", "60D"])
def test_nights_weekends_growth_and_rare_events_are_no_holes(seed, horizon):
    table, cutoffs = sales(seed, rate=0.2), pd.date_range("2023-02", "2024-10", freq="5D")
    is_open = (table["at"].dt.day_of_week < 5) & table["at"].dt.hour.between(9, 17)
    age = (table["at"] - table["at"].min()).dt.days / 730
    growing = table[np.random.default_rng(seed).random(len(table)) < np.exp(2 * (age - 1))]
    dated = table.assign(at=table["at"].dt.normalize())
    for events in (table[is_open], growing, table[::200], dated):
        assert len(labels(events, cutoffs, horizon, among=table))


def test_a_hole_that_no_label_needs_and_an_end_that_is_vouched_for_stay_quiet():
    assert len(labels(without(SALES, "2023-02-01", "2023-05-01")))
    assert len(labels(SALES[SALES["at"] < "2024-09-10"], until="2025-01-01"))


@pytest.mark.parametrize("dated", [False, True])
def test_a_last_day_that_has_only_begun_is_told(dated):
    table = BUSY[BUSY["at"] < "2024-06-10 06:00"]
    table = table.assign(at=table["at"].dt.normalize()) if dated else table
    assert len(labels(table, "2024-06-03", "7D"))
    with pytest.warns(
        DataWarning, match="(few rows or none|far fewer rows than usual) from 2024-06-10"
    ):
        labels(table, "2024-06-04", "7D")


@pytest.mark.parametrize("words", [("yes", "no"), ("J", "N"), ("True", "False")])
@pytest.mark.parametrize("agg", ["any", "count"])
def test_a_flag_kept_as_text_is_told(words, agg):
    flags = np.where(SALES.index % 20 == 0, *words)
    with pytest.warns(DataWarning, match=r"'back' of `elements` holds text.*\.eq\("):
        labels(SALES.assign(back=flags), column="back", agg=agg)


def test_one_word_beside_gaps_marks_the_events():
    is_back = SALES.index % 20 == 0
    marked = labels(SALES.assign(back=np.where(is_back, "x", None)), column="back")
    assert marked.equals(labels(SALES.assign(back=is_back), column="back"))


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_months_follow_the_calendar(zone):
    table = BUSY[::5].assign(at=BUSY["at"].dt.tz_localize("UTC").dt.tz_convert(zone))
    starts = pd.date_range("2024-01", "2024-11", freq="MS", tz=zone)
    found = labels(table, starts, MONTH, agg="count", seen_within=MONTH)
    month = table["at"].dt.year * 12 + table["at"].dt.month
    counts = table.groupby([month, "buyer"]).size()
    X = cut(table, found.drop(columns="target"), window=MONTH)
    at = found["cutoff"].dt.year * 12 + found["cutoff"].dt.month
    assert (
        found["target"] == counts.reindex(zip(at, found["buyer"], strict=True), fill_value=0).values
    ).all()
    assert (X.sizes == counts.loc[list(zip(at - 1, found["buyer"], strict=True))]).all()
    assert len(found) == len(counts.loc[2024 * 12 : 2024 * 12 + 10])
    for train, test in CutoffSplit(2, gap=MONTH).split(X):
        assert X.cutoffs[train].max() + MONTH == X.cutoffs[test].min()


def test_a_window_in_months_must_be_the_same_at_predict():
    sets = labels(SALES).drop(columns="target")
    schema = fit(cut(SALES, sets, window=pd.DateOffset(years=1)))[1]
    assert len(read_for_predict(cut(SALES, sets, window=12 * MONTH), schema))
    with pytest.raises(ValueError, match=r"fitted with window=DateOffset\(months=12\)"):
        read_for_predict(cut(SALES, sets, window="365D"), schema)


@pytest.mark.parametrize("horizon", [pd.DateOffset(month=3), pd.offsets.MonthEnd(), -MONTH])
def test_an_offset_that_is_no_length_is_refused(horizon):
    with pytest.raises(ValueError, match="`horizon` is"):
        labels(SALES, MONTHS, horizon)


def test_short_gaps_nearby_do_not_excuse_a_lost_month():
    table = without(BUSY, "2024-03-01", "2024-04-01")
    for start in pd.to_datetime(["2023-02-05", "2023-04-05", "2023-06-05", "2024-08-05"]):
        table = without(table, start, start + pd.Timedelta("9D"))
    with pytest.warns(DataWarning, match="few rows or none from 2024-0[23]"):
        labels(table, ["2024-03-01"], "30D")


def test_a_column_that_goes_blank_and_a_stale_among_are_told():
    is_early = SALES["at"] < "2024-04-01"
    with pytest.warns(DataWarning, match="few values of 'paid' or none from 2024-0[34]"):
        labels(SALES.assign(paid=SALES["paid"].where(is_early)), column="paid", agg="sum")
    with pytest.warns(DataWarning, match="No key of `among`.*from 2024-07-01"):
        labels(SALES, among=SALES[is_early], seen_within="60D")


def test_a_flag_that_only_denies_and_month_starts_are_not_misread():
    with pytest.warns(DataWarning, match="even 'no'"):
        labels(SALES.assign(late=pd.Series("no", SALES.index[::2])), column="late")
    with pytest.raises(ValueError, match="DateOffset"):
        labels(SALES, horizon="3MS")
