"""Reading times and cutoffs, and those by which nothing is truly cut."""

import os
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz

from sksets import DataWarning, future_targets, group_sets
from tests.histories.sales import EVERYONE, as_of, cut, labels, sales
from tests.histories.tables import LIBRARIES
from tests.refusals import refused_unless_allowed

SALES = sales()
DAYS = SALES.assign(at=SALES["at"].dt.normalize())
SETS = labels(SALES).drop(columns="target")
JUNE = EVERYONE.assign(cutoff=pd.Timestamp("2024-06-01"))


def epoch(times, unit):
    return times.dt.as_unit(unit).astype("int64")


@pytest.mark.parametrize(
    ("times", "cutoffs"),
    [
        (pd.to_datetime(epoch(SALES["at"], "s"), unit="ms"), SETS["cutoff"]),
        (SALES["at"] - pd.DateOffset(years=100), SETS["cutoff"]),
        (SALES["at"].where(SALES.index % 10 > 0, pd.Timestamp("1970-01-01")), SETS["cutoff"]),
        (epoch(SALES["at"], "s"), epoch(SETS["cutoff"], "ms")),
        (epoch(SALES["at"], "ms"), epoch(SETS["cutoff"], "s")),
        (SALES["at"], SETS["cutoff"].where(SETS.index > 3, pd.Timestamp("2204-01-01"))),
    ],
)
def test_times_far_from_the_cutoffs_are_refused(times, cutoffs):
    refused_unless_allowed(
        "time_unit",
        "The time 'at' of `elements` has values.*far from the cut",
        lambda allow: cut(SALES.assign(at=times), SETS.assign(cutoff=cutoffs), allow=allow),
    )


def test_one_request_whose_times_were_parsed_into_1970_is_refused():
    rows = SALES[:3].assign(at=pd.to_datetime(epoch(SALES["at"][:3], "s"), unit="ms"))
    refused_unless_allowed("time_unit", "1970-01", lambda allow: cut(rows, SETS[:1], allow=allow))


def test_one_table_far_from_another_is_refused_without_cutoffs_too():
    tables = {"sales": SALES, "visits": SALES.assign(at=SALES["at"] - pd.DateOffset(years=53))}
    refused_unless_allowed(
        "time_unit",
        "'visits.at'.*far from the latest rows",
        lambda allow: group_sets(tables, "buyer", time="at", allow=allow),
    )


def test_a_stray_row_and_a_lapsed_customer_stay_quiet():
    stray = SALES.assign(at=SALES["at"].where(SALES.index > 1, pd.Timestamp("1970-01-01")))
    assert len(cut(stray, SETS)) == len(SETS)
    assert as_of(SALES, "2040-01-01", EVERYONE[:1]).sizes[0] > 0
    assert as_of(SALES[SALES["at"] < "2023-02-01"], "2025-01-01").sizes.any()


@pytest.mark.parametrize(
    ("library", "pattern"),
    [
        ("pandas", "%d.%m.%Y"),
        ("polars", "%Y-%m-%d %H:%M"),
        ("pyarrow", "%b %d, %Y"),
        ("pandas", "%Y%m%d"),
        ("polars", "%Y%m%d%H%M%S"),
    ],
)
def test_times_as_text_or_as_codes_are_dates(library, pattern):
    def written(table, name):
        texts = table[name].dt.strftime(pattern)
        is_code = library == "pandas" and texts.str.isdigit().all()
        return LIBRARIES[library](table.assign(**{name: texts.astype(int) if is_code else texts}))

    rows = written(DAYS[::3], "at")
    cutoffs = SETS["cutoff"].drop_duplicates().dt.strftime(pattern.replace("%d.%m.%Y", "%F"))
    found = labels(rows, cutoffs.tolist(), until=cutoffs.iloc[-1].replace("2024", "2025"))
    assert list(found["target"].to_numpy()) == labels(DAYS[::3])["target"].tolist()
    sets = SETS.assign(cutoff=SETS["cutoff"] + pd.Timedelta("14D"))
    X, expected = cut(rows, written(sets, "cutoff")), cut(DAYS[::3], sets)
    assert X.ids.equals(expected.ids) and (X.sizes == expected.sizes).all()


def test_one_request_reads_codes_as_a_batch_does_unless_a_number_is_none():
    row = pd.DataFrame({"buyer": [0], "at": [200_105]})
    assert as_of(row, 200_106, EVERYONE[:1]).cutoffs[0] == pd.Timestamp("2001-06-01")
    assert as_of(row, 200_160, EVERYONE[:1]).cutoffs[0] == 200_160
    assert cut(row, EVERYONE[:1], 200_106, allow="calendar_codes").cutoffs[0] == 200_106


@pytest.mark.parametrize(("pattern", "cutoff"), [("%G%V", 202430), ("%Y%m%d", 20240631)])
def test_codes_that_cannot_be_read_as_dates_are_refused(pattern, cutoff):
    codes = SALES.assign(at=SALES["at"].dt.strftime(pattern).astype("int64"))
    for call in (
        lambda allow: cut(codes, EVERYONE, cutoff, allow=allow),
        lambda allow: labels(codes, cutoff, 1, allow=allow and [allow, "holes"]),
    ):
        refused_unless_allowed("calendar_codes", "'at' of `elements` holds calendar codes", call)


def test_a_code_that_is_no_date_and_a_date_with_two_readings_are_named():
    codes = SALES["at"].dt.strftime("%Y%m%d").astype("int64").where(SALES.index != 7, 99991231)
    with pytest.raises(ValueError, match="no valid time in 1 of its rows, first in row 7"):
        cut(SALES.assign(at=codes), SETS)
    rows = pd.DataFrame({"buyer": [0, 1], "at": ["03/04/2024", "25/04/2024"]})
    with pytest.raises(ValueError, match="2024-04-03 with the day first and 2024-03-04"):
        as_of(rows[:1], "2024-04-01", EVERYONE[:1])
    assert as_of(rows, "2024-04-01", EVERYONE[:1]).sizes.tolist() == [0]


@pytest.mark.parametrize(
    "rounded",
    [
        lambda at: at.dt.normalize(),
        lambda at: at.dt.to_period("M").dt.start_time,
        lambda at: at.dt.to_period("W").dt.start_time,
        lambda at: at.dt.to_period("Q").dt.start_time,
    ],
    ids=["day", "month", "week", "quarter"],
)
def test_a_row_is_hidden_until_its_step_ends(rounded):
    sets = SETS.assign(cutoff=SETS["cutoff"] + pd.Timedelta("10D 9h"))
    rows = SALES.assign(at=rounded(SALES["at"]))
    X = cut(rows, sets)
    starts = sets.assign(cutoff=rounded(sets["cutoff"]), row=sets.index)
    assert (X.sizes == cut(SALES, starts).sizes).all()
    assert cut(rows, sets, allow="coarse_times").sizes.sum() > X.sizes.sum()
    assert cut(rows, sets[:1]).sizes[0] == X.sizes[0]


@pytest.mark.parametrize(
    "clock",
    [
        lambda at: at.dt.tz_localize("Asia/Tokyo"),
        lambda at: epoch(at, "ms"),
        lambda at: epoch(at, "s") / 86_400,
    ],
    ids=["local", "milliseconds", "day numbers"],
)
def test_a_day_that_has_begun_belongs_to_the_label_and_not_to_the_history(clock):
    days = pd.Series(pd.date_range("2024-03-01", periods=12))
    rows = pd.DataFrame({"buyer": [0] * 12 + [1], "at": clock(pd.concat([days, days[3:4]]))})
    cutoff, end = clock(days[[3, 8]] + pd.Timedelta("9h"))
    found = labels(rows, cutoff, end - cutoff, agg="count")
    assert found[["buyer", "target"]].to_numpy().tolist() == [[0, 5]]
    assert cut(rows, None, cutoff).sizes.tolist() == [3]
    assert cut(rows[-1:], EVERYONE[1:2], cutoff).sizes.tolist() == [0]
    assert len(labels(rows, cutoff, end - cutoff, seen_within=(end - cutoff) / 5)) == 0
    refused_unless_allowed(
        "coarse_times",
        "horizon after the cutoff .* lies inside one",
        lambda allow: labels(rows, cutoff, (end - cutoff) / 60, allow=allow),
    )


def test_rows_with_a_time_of_day_are_seen_at_once():
    nine = pd.Timestamp("2024-03-09 09:30")
    hours = pd.DataFrame({"buyer": 0, "at": pd.date_range("2024-03-01", periods=240, freq="h")})
    assert as_of(hours, nine, EVERYONE[:1]).sizes.tolist() == [8 * 24 + 10]
    days = pd.DataFrame({"buyer": 1, "at": pd.date_range("2024-03-01", periods=9)})
    assert as_of(pd.concat([hours[200:201], days]), nine, EVERYONE[:2]).sizes.tolist() == [1, 8]


def test_a_cutoff_in_any_zone_is_an_instant_and_its_days_follow_its_clock():
    hours = pd.date_range("2024-10-20", "2024-11-05", freq="h", tz="UTC")
    rows = pd.DataFrame({"buyer": 0, "at": hours.tz_convert("Asia/Tokyo")})
    before, after = pd.DatetimeIndex(["2024-10-26", "2024-10-28"], tz="Europe/Oslo")
    assert as_of(rows, before, EVERYONE[:1]).sizes[0] == (hours < before).sum()
    for length, n_hours in [("2D", 49), (pd.Timedelta(days=2), 49), ("48h", 48)]:
        assert labels(rows, before, length, agg="count")["target"].tolist() == [n_hours]
        assert cut(rows, EVERYONE[:1], after, window=length).sizes.tolist() == [n_hours]
        first = rows[rows["at"] == before]
        assert len(labels(rows, after, "1D", among=first, seen_within=length)) == n_hours - 48


@pytest.mark.parametrize("low", [200_000, 20_230_000, 1_700_000_000, 2_001_010_000])
def test_other_numbers_of_that_length_are_no_codes(low):
    numbers = low + np.random.default_rng(0).integers(5000, size=len(SALES))
    assert len(group_sets(SALES.assign(at=numbers), "buyer", time="at")) == len(EVERYONE)


@pytest.mark.parametrize(
    ("rows", "sets", "options"),
    [
        (SALES, JUNE, {}),
        (SALES, JUNE.rename(columns={"cutoff": "as_of"}), {}),
        (SALES, JUNE, {"drop": "at"}),
        (SALES.merge(JUNE), None, {}),
        (SALES, JUNE, {"time": "at", "cutoff": "2024-12-01"}),
        (SALES[::9].astype({"at": str}), EVERYONE.assign(Snapshot="2024-06-01"), {}),
        (SALES, EVERYONE.assign(cutoff=20240601), {"time": "at"}),
        (SALES.assign(at=SALES["at"].dt.month), EVERYONE.assign(cutoff=6), {}),
    ],
)
def test_a_cutoff_that_is_read_as_a_feature_is_refused(rows, sets, options):
    refused_unless_allowed(
        "unused_cutoff",
        "looks like a cutoff.*Pass cutoff=",
        lambda allow: group_sets(rows, "buyer", sets=sets, allow=allow, **options),
    )


def test_a_cutoff_that_would_cut_nothing_is_a_feature():
    assert "cutoff" in group_sets(SALES[SALES["at"] < "2024-06-01"], "buyer", sets=JUNE).columns
    assert "cutoff" in cut(SALES, JUNE, "2024-06-01").columns
    assert "cutoff" in group_sets(SALES, "buyer", sets=EVERYONE.assign(cutoff=-0.5)).columns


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
    later = at_the_rows.assign(cutoff=at_the_rows["cutoff"] + pd.Timedelta(1, "ns"))
    refused_unless_allowed(
        "time_unit", "'at'.*nanoseconds before a cutoff", lambda own: cut(rows, later, allow=own)
    )
    merged = rows.assign(at=pd.to_datetime(range(5)))
    refused_unless_allowed(
        "time_unit",
        "'at'.*only nanoseconds apart",
        lambda allow: group_sets(merged, "buyer", time="at", allow=allow),
    )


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


def test_dropping_the_cutoff_does_not_hide_that_it_was_forgotten():
    sets = pd.DataFrame({"buyer": SALES["buyer"].unique(), "cutoff": pd.Timestamp("2023-09-01")})
    refused_unless_allowed(
        "unused_cutoff",
        "looks like a cutoff",
        lambda allow: group_sets(SALES, "buyer", sets=sets, time="at", drop="cutoff", allow=allow),
    )
