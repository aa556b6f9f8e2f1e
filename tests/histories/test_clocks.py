"""Times and cutoffs by which nothing is truly cut."""

import os
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz

from sksets import DataWarning, future_targets, group_sets
from tests.data.contents import fit
from tests.histories.sales import EVERYONE, as_of, cut, labels, sales
from tests.small import classifier, regressor

SALES = sales()
SETS = labels(SALES).drop(columns="target")


def epoch(times, unit):
    return times.dt.as_unit(unit).astype("int64")


@pytest.mark.filterwarnings("ignore:.*only nanoseconds apart")
@pytest.mark.parametrize(
    ("times", "cutoffs"),
    [
        (pd.to_datetime(epoch(SALES["at"], "s")), SETS["cutoff"]),
        (pd.to_datetime(epoch(SALES["at"], "s"), unit="ms"), SETS["cutoff"]),
        (SALES["at"] - pd.DateOffset(years=100), SETS["cutoff"]),
        (SALES["at"].where(SALES.index % 10 > 0, pd.Timestamp("1970-01-01")), SETS["cutoff"]),
        (epoch(SALES["at"], "s"), epoch(SETS["cutoff"], "ms")),
        (epoch(SALES["at"], "ms"), epoch(SETS["cutoff"], "s")),
        (SALES["at"], SETS["cutoff"].where(SETS.index > 3, pd.Timestamp("2204-01-01"))),
    ],
)
def test_times_far_from_the_cutoffs_are_told(times, cutoffs):
    with pytest.warns(
        DataWarning, match="The time 'at' of `elements` has values.*far from the cut"
    ):
        cut(SALES.assign(at=times), SETS.assign(cutoff=cutoffs))


def test_one_table_far_from_another_is_told_without_cutoffs_too():
    tables = {"sales": SALES, "visits": SALES.assign(at=SALES["at"] - pd.DateOffset(years=53))}
    with pytest.warns(DataWarning, match="'visits.at'.*far from the latest rows"):
        group_sets(tables, "buyer", time="at")


def test_a_stray_row_and_a_lapsed_customer_stay_quiet():
    stray = SALES.assign(at=SALES["at"].where(SALES.index > 1, pd.Timestamp("1970-01-01")))
    assert len(cut(stray, SETS)) == len(SETS)
    assert as_of(SALES, "2040-01-01", EVERYONE[:1]).sizes[0] > 0


@pytest.mark.parametrize(
    ("rounded", "later", "step"),
    [
        (SALES["at"].dt.date, "9h", "day"),
        (SALES["at"].dt.to_period("M"), "10D", "month"),
        (SALES["at"].dt.to_period("W").dt.start_time, "0D", "week"),
    ],
)
def test_times_coarser_than_the_cutoffs_are_told_and_cut_as_they_are(rounded, later, step):
    sets = SETS.assign(cutoff=SETS["cutoff"] + pd.Timedelta(later))
    with pytest.warns(DataWarning, match=f"'at' of `elements` counts only to the {step}"):
        X = cut(SALES.assign(at=rounded), sets)
    assert X.sizes.sum() > cut(SALES, sets).sizes.sum()


def test_local_dates_and_whole_numbers_are_coarse_too():
    days = SALES.assign(at=SALES["at"].dt.normalize().dt.tz_localize("Asia/Tokyo"))
    midnights = SETS.assign(cutoff=SETS["cutoff"].dt.tz_localize("Asia/Tokyo"))
    assert len(cut(days, midnights)) == len(SETS)
    with pytest.warns(DataWarning, match="only to the day"):
        cut(days, midnights.assign(cutoff=midnights["cutoff"] + pd.Timedelta("9h")))
    with pytest.warns(DataWarning, match="only to the whole number"):
        as_of(SALES.assign(at=SALES["at"].dt.month), 6.5)
    assert len(as_of(days, pd.Timestamp("2024-06-01 14:30", tz="Asia/Tokyo"), EVERYONE[:1])) == 1


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%Y%m", "%G%V", "%Y%m%d%H%M%S"])
def test_calendar_codes_are_told_as_times_and_as_features(pattern):
    codes = SALES.assign(at=SALES["at"].dt.strftime(pattern).astype("int64"))
    with pytest.warns(DataWarning, match="'at' of `elements` holds calendar codes"):
        group_sets(codes, "buyer", time="at")
    with pytest.warns(DataWarning, match="'at' of `elements` holds calendar codes"):
        labels(codes, codes["at"].min(), 1)
    with pytest.warns(DataWarning, match="Column 'at' holds calendar codes"):
        fit(group_sets(codes, "buyer"))


@pytest.mark.parametrize("low", [200_000, 20_230_000, 1_700_000_000, 2_001_010_000])
def test_other_numbers_of_that_length_are_no_codes(low):
    numbers = low + np.random.default_rng(0).integers(5000, size=len(SALES))
    assert len(group_sets(SALES.assign(at=numbers), "buyer", time="at")) == len(EVERYONE)


@pytest.mark.parametrize(
    "call",
    [
        lambda one: group_sets(SALES, "buyer", sets=one),
        lambda one: group_sets(SALES, "buyer", sets=one.rename(columns={"cutoff": "as_of"})),
        lambda one: group_sets(SALES.merge(one), "buyer"),
        lambda one: cut(SALES, one, "2024-12-01"),
    ],
)
def test_a_cutoff_that_is_read_as_a_feature_is_told(call):
    with pytest.warns(DataWarning, match="looks like a cutoff"):
        call(EVERYONE.assign(cutoff=pd.Timestamp("2024-06-01")))


@pytest.mark.parametrize(
    ("make", "copy"),
    [
        (classifier, lambda y: y.astype(bool)),
        (classifier, lambda y: y.astype(str)),
        (regressor, lambda y: y.astype("float32")),
        (regressor, lambda y: np.append(np.nan, y[1:])),
    ],
)
@pytest.mark.slow
def test_a_feature_that_equals_the_target_is_told_whatever_its_name(make, copy):
    y = np.arange(len(SETS)) % 2 if make is classifier else np.sin(np.arange(len(SETS)))
    with pytest.warns(DataWarning, match="Column 'outcome' of X is the target"):
        make(max_epochs=1).fit(cut(SALES, SETS.assign(outcome=copy(y))), y.tolist())


@pytest.mark.parametrize(("of_times", "of_cutoffs"), [("f4", "f8"), ("f8", "f4"), ("f4", "f4")])
def test_a_float32_time_at_its_cutoff_is_not_before_it(of_times, of_cutoffs):
    tenths = np.arange(1, 30) / 10
    rows = pd.DataFrame({"buyer": 0, "at": tenths.astype(of_times)})
    sets = pd.DataFrame({"buyer": 0, "cutoff": tenths.astype(of_cutoffs)})
    assert cut(rows, sets).sizes.tolist() == list(range(29))
    counts = future_targets(
        rows, "buyer", time="at", cutoffs=sets["cutoff"], horizon=0.05, agg="count"
    )
    assert counts["target"].tolist() == [1] * 28


def test_a_row_nanoseconds_before_its_cutoff_is_not_lost_in_silence():
    rows = SALES[:5].assign(at=SALES["at"].dt.as_unit("ns") + pd.Timedelta(5, "ns"))
    at_the_rows = rows[["buyer", "at"]].rename(columns={"at": "cutoff"})
    assert sorted(cut(rows, at_the_rows).sizes) == list(range(5))
    with pytest.warns(DataWarning, match="'at'.*only nanoseconds before a cutoff"):
        cut(rows, at_the_rows.assign(cutoff=at_the_rows["cutoff"] + pd.Timedelta(1, "ns")))
    with pytest.warns(DataWarning, match="'at'.*only nanoseconds apart"):
        group_sets(rows.assign(at=pd.to_datetime(range(5))), "buyer", time="at")


def test_arrows_nanosecond_times_of_day_are_read():
    table = pa.table({"k": [1], "opened": pa.array([3_600_000_000_001], pa.time64("ns"))})
    assert group_sets(table, "k").to_frame()["opened"][0] == pd.Timedelta("1h")


@pytest.mark.skipif(os.name == "nt", reason="it has no tzset")
def test_a_local_time_zone_is_read_or_told(monkeypatch):
    def hour(zone):
        when = pd.to_datetime(["2024-07-01 12:00"]).tz_localize(zone)
        return group_sets(pd.DataFrame({"k": 1, "when": when}), "k").to_frame()["when"][0].hour

    assert hour(tz.gettz("Europe/Paris")) == 12
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
            time.tzset()
            with pytest.warns(DataWarning, match="'when' has the time zone tzlocal"):
                assert hour(tz.tzlocal()) == 10
    finally:
        time.tzset()


def test_dates_in_seconds_and_dates_with_a_stray_time_are_coarse():
    days, later = SALES["at"].dt.normalize(), SETS["cutoff"] + pd.Timedelta("9h")
    with pytest.warns(DataWarning, match="only to the multiple of 86,400"):
        cut(SALES.assign(at=epoch(days, "s")), SETS.assign(cutoff=epoch(later, "s")))
    with pytest.warns(DataWarning, match="only to the day"):
        cut(SALES.assign(at=days.where(SALES.index > 9, SALES["at"])), SETS.assign(cutoff=later))


@pytest.mark.parametrize("sentinel", [0, 99991231])
def test_a_sentinel_does_not_hide_calendar_codes(sentinel):
    codes = SALES["at"].dt.strftime("%Y%m%d").astype("int64").where(SALES.index > 9, sentinel)
    with pytest.warns(DataWarning, match="Column 'at' holds calendar codes"):
        fit(group_sets(SALES.assign(at=codes), "buyer"))
