"""Labels whose period the data does not cover, text as an event, and calendar months."""

import numpy as np
import pandas as pd
import pytest

from sksets import DataError, DataWarning
from sksets.model_selection import CutoffSplit
from tests.data.contents import fit, read_for_predict
from tests.histories.sales import MONTHS, cut, labels, sales
from tests.refusals import refused_unless_allowed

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
        (without(SALES, "2024-03-01", "2024-03-25"), without(BUSY, "2024-03-01", "2024-03-25")),
        (without(SALES, "2024-09-20", "2025-01-01", keep_every=150), None),
        (without(BUSY, "2024-09-20", "2025-01-01", keep_every=100), None),
    ],
    ids=["hole", "long hole", "thin hole", "both tables", "stray dates", "many stray dates"],
)
def test_a_period_that_the_table_does_not_cover_is_refused(table, among):
    refused_unless_allowed(
        "holes",
        "'at' of `elements` has few rows or none from 202",
        lambda allow: labels(table, among=among, allow=allow),
    )


def test_among_excuses_a_pause_in_the_events_but_not_a_late_start():
    paused, late = without(SALES, "2024-03-01", "2024-03-25"), SALES[SALES["at"] > "2023-08-10"]
    assert len(labels(paused, among=SALES, column="paid", agg="sum"))
    assert len(labels(late, "2023-08-10", among=SALES))
    refused_unless_allowed(
        "holes",
        "no rows before the first event, at 2023-08-10.* 1 of the cutoffs",
        lambda allow: labels(late, among=SALES, allow=allow),
    )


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
def test_a_last_day_that_has_only_begun_is_refused(dated):
    table = BUSY[BUSY["at"] < "2024-06-10 06:00"]
    table = table.assign(at=table["at"].dt.normalize()) if dated else table
    assert len(labels(table, "2024-06-03", "7D"))
    assert len(labels(table, "2024-03-01", None, agg="time_to_event"))
    refused_unless_allowed(
        "holes",
        "far fewer rows than usual from 2024-06-10.*`until`",
        lambda allow: labels(table, "2024-06-04", "7D", allow=allow),
    )


@pytest.mark.parametrize("words", [("yes", "no"), ("Y", "N"), ("TRUE", "false"), ("x", " ")])
def test_a_flag_kept_as_text_is_read(words):
    is_back = SALES.index % 20 == 0
    found = labels(SALES.assign(back=np.where(is_back, *words)), column="back")
    assert found.equals(labels(SALES.assign(back=is_back), column="back"))


@pytest.mark.parametrize("words", [("returned", "kept"), ("kept", "kept")])
def test_status_words_are_refused(words):
    table = SALES.assign(back=np.where(SALES.index % 20 == 0, *words))
    refused_unless_allowed(
        "text_events",
        r"'back' of `elements` holds text.*\.eq\(",
        lambda allow: labels(table, column="back", allow=allow),
    )


@pytest.mark.parametrize(
    "written", [lambda paid: paid.map("${:.2f}".format), lambda paid: pd.to_timedelta(paid, "D")]
)
def test_amounts_as_text_and_durations_are_summed(written):
    found = labels(SALES.assign(paid=written(SALES["paid"])), column="paid", agg="sum")
    pd.testing.assert_frame_equal(found, labels(SALES, column="paid", agg="sum"))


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
    with pytest.raises(DataError, match="few rows or none from 2024-0[23]"):
        labels(table, ["2024-03-01"], "30D")


@pytest.mark.parametrize(
    ("blank_from", "agg", "message"),
    [
        ("2024-04-01", "sum", "few values of 'paid' or none from 2024-0[34]"),
        ("2024-04-01", "any", "few values of 'paid' or none from 2024-0[34]"),
        ("2020-01-01", "sum", "no values of 'paid'"),
    ],
)
def test_a_column_that_goes_blank_is_refused(blank_from, agg, message):
    table = SALES.assign(paid=SALES["paid"].where(SALES["at"] < blank_from))
    refused_unless_allowed(
        "holes", message, lambda allow: labels(table, column="paid", agg=agg, allow=allow)
    )


def test_cutoffs_at_which_no_key_was_seen_lately_are_told():
    with pytest.warns(DataWarning, match="No key of `among`.*from 2024-07-01"):
        labels(SALES, among=SALES[SALES["at"] < "2024-04-01"], seen_within="60D")


def test_a_flag_that_only_denies_and_month_starts_are_not_misread():
    denials = SALES.assign(late=pd.Series("no", SALES.index[::2]))
    assert not labels(denials, column="late")["target"].any()
    with pytest.raises(ValueError, match="DateOffset"):
        labels(SALES, horizon="3MS")
