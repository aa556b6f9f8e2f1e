import narwhals as nw
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksets import future_targets, group_sets
from tests.histories import sales
from tests.histories.tables import CLOCKS, LIBRARIES, length, shop, visible
from tests.refusals import refused_unless_allowed
from tests.strategies import seeded


@seeded(40)
@given(
    seed=st.integers(0, 1000),
    clock=st.sampled_from(list(CLOCKS)),
    library=st.sampled_from(list(LIBRARIES)),
    agg=st.sampled_from(["any", "count", "sum", "mean", "max"]),
    seen_within=st.none() | st.integers(1, 20),
    among_tickets=st.booleans(),
)
def test_targets_equal_a_plain_loop(seed, clock, library, agg, seen_within, among_tickets):
    tables, convert, at = shop(6, clock, seed)[0], LIBRARIES[library], CLOCKS[clock]
    orders, tickets = tables["orders"], tables["tickets"].rename(columns={"opened": "at"})
    seen, seen_within = (
        tickets if among_tickets else orders,
        seen_within and length(seen_within, clock),
    )
    labels = future_targets(
        convert(orders),
        "key",
        time="at",
        cutoffs=at([30, 10]),
        horizon=length(7, clock),
        column="amount",
        agg=agg,
        among=convert(tickets) if among_tickets else None,
        seen_within=seen_within,
        until=at([37])[0],
    )
    expected = []
    for cutoff, end in zip(at([10, 30]), at([17, 37]), strict=True):
        for key in range(7):
            target = visible(orders, "at", key, end, length(7, clock))["amount"].agg(agg)
            if len(visible(seen, "at", key, cutoff, seen_within)) and not pd.isna(target):
                expected.append((key, cutoff, pytest.approx(float(target))))
    assert type(labels) is type(convert(orders))
    assert nw.from_native(labels).rows() == expected
    if expected:
        X = group_sets(convert(seen), "key", sets=labels, drop="target", time="at", cutoff="cutoff")
        assert X.sizes.all()


def test_the_data_ends_with_the_day_of_its_last_row():
    orders = pd.DataFrame(
        {"key": "a", "at": pd.to_datetime(["2024-01-01 08:00", "2024-01-31 09:00"])}
    )
    options = {"time": "at", "cutoffs": ["2024-01-22"], "agg": "count"}
    assert future_targets(orders, "key", horizon="10D", **options)["target"].tolist() == [1]
    with pytest.raises(
        ValueError, match="past the end.*'at' of `elements`.*up to 2024-01-21.*until"
    ):
        future_targets(orders, "key", horizon="11D", **options)
    assert len(future_targets(orders, "key", horizon="11D", until="2024-03-01", **options)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 41}, "past the end"),
        ({"horizon": 0}, "positive"),
        ({"horizon": "3D"}, "Pass a number"),
        ({"agg": "sum"}, "needs `column`"),
        ({"agg": "median"}, "Choose one of"),
        ({"agg": "max", "column": "topic"}, "'topic' of `elements` holds text"),
        ({"cutoffs": pd.to_datetime(["2024"])}, "'opened' of `elements` holds numbers"),
        ({"cutoffs": []}, "empty"),
        ({"time": "topic"}, "must hold timestamps or numbers"),
        ({"among": pd.DataFrame({"key": [1]}), "seen_within": 5}, "time 'opened' in `among`"),
        ({"among": pd.DataFrame({"key": []})}, "`among` has no rows"),
    ],
)
def test_mistakes_are_named(options, message):
    tickets = shop(clock="integers")[0]["tickets"]
    with pytest.raises(ValueError, match=message):
        future_targets(tickets, "key", **{"time": "opened", "cutoffs": 10, "horizon": 5} | options)


def test_keys_that_never_meet_are_refused():
    rows = pd.DataFrame({"key": range(40), "t": [1, 9] * 20})
    options = {"time": "t", "cutoffs": 2, "horizon": 3, "among": rows.assign(key=-1 - rows["key"])}
    refused_unless_allowed(
        "unmatched_keys",
        "No key .* is in `among`",
        lambda allow: future_targets(rows, "key", allow=allow, **options),
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_labels_leave_out_rows_without_a_key_and_join_back_in_the_tidy_spelling(library):
    keys, days = ["b ", None, "a", "b", " ", "a\u200b", None], [1, 2, 3, 6, None, 20, None]
    rows = LIBRARIES[library](pd.DataFrame({"key": keys, "t": days}))
    found = future_targets(rows, "key", time="t", cutoffs=5, horizon=5)
    assert nw.from_native(found).rows() == [("a", 5, 0), ("b", 5, 1)]


def test_events_may_be_a_table_with_no_columns():
    seen = pd.DataFrame({"key": [1, 2], "t": [1, 9]})
    options = {"time": "t", "cutoffs": 5, "horizon": 2, "column": "paid", "agg": "sum"}
    assert future_targets(pd.DataFrame([]), "key", among=seen, **options)["target"].tolist() == [0]


def test_cutoffs_and_horizons_may_span_a_change_of_the_clocks():
    days = pd.date_range("2024-02-01 12:00", "2024-04-30 12:00", tz="Europe/Berlin")
    rows = pd.DataFrame({"key": 1, "at": days})
    cutoffs = ["2024-03-01T00:00+01:00", "2024-04-01T00:00+02:00"]
    for table, chosen in ((rows, cutoffs), (rows[:59], ["2024-03-01T00:00+01:00"])):
        labels = future_targets(table, "key", time="at", cutoffs=chosen, horizon="30D", agg="count")
        assert set(labels["target"]) == {30}
    assert len(future_targets(rows[:60], "key", time="at", cutoffs=cutoffs[0], horizon="31D")) == 1


@pytest.mark.parametrize("horizon", [None, "45D"])
@pytest.mark.parametrize("column", [None, "is_large"])
def test_the_time_to_an_event_is_that_of_a_plain_filter(horizon, column):
    table = sales.sales()[::4].assign(is_large=lambda t: t["paid"] > 40)
    cutoffs, end = (
        [table["at"].sort_values().iloc[400], pd.Timestamp("2024-12-01")],
        pd.Timestamp("2024-12-20"),
    )
    options = {"column": column, "agg": "time_to_event", "until": end}
    found = sales.labels(table, cutoffs, horizon, **options)
    assert list(found) == ["buyer", "cutoff", "event", "duration"] and found["event"].dtype == bool
    assert 0 < found["event"].mean() < 1 and found["cutoff"].nunique() == 2
    events = table[table[column]] if column else table
    for buyer, cutoff, event, duration in found.itertuples(index=False):
        stop = min(end, cutoff + pd.Timedelta(horizon or "9999D"))
        times = events.loc[events["buyer"] == buyer, "at"]
        times = times[times.between(cutoff, stop, inclusive="left")]
        assert event == (len(times) > 0)
        assert duration == pytest.approx((min([stop, *times]) - cutoff) / pd.Timedelta("1D"))


def test_a_time_to_an_event_needs_no_horizon_but_a_cutoff_within_the_data():
    rows = pd.DataFrame({"k": [1, 1, 2], "day": [0, 7, 3]})
    found = future_targets(pl.from_pandas(rows), "k", time="day", cutoffs=5, agg="time_to_event")
    assert found.rows() == [(1, 5, True, 2.0), (2, 5, False, 3.0)]
    with pytest.raises(ValueError, match="past the end of the data"):
        future_targets(rows, "k", time="day", cutoffs=9, agg="time_to_event")
    with pytest.raises(ValueError, match="`horizon` is missing"):
        future_targets(rows, "k", time="day", cutoffs=5)
