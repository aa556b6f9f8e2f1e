"""Labels from several tables, and labels for given keys."""

from functools import partial

import narwhals as nw
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksets import DataError, future_targets
from tests.histories.sales import EVERYONE, MONTHS, labels, sales
from tests.histories.tables import CLOCKS, LIBRARIES, length, shop, visible
from tests.refusals import refused_unless_allowed
from tests.strategies import seeded

WEB, STORE = sales(0), sales(1)
TIME = {"orders": "at", "returns": "on"}


def plain_label(rows, agg, cutoff, end, day):
    """The values after the cutoff, or None if there is no label."""
    if agg == "time_to_event":
        times = rows.loc[rows["amount"].notna(), "at"]
        return len(times) > 0, pytest.approx((min([end, *times]) - cutoff) / day)
    target = rows["amount"].agg(agg)
    return None if pd.isna(target) else (pytest.approx(float(target)),)


@seeded(40)
@given(
    seed=st.integers(0, 1000),
    clock=st.sampled_from(list(CLOCKS)),
    libraries=st.tuples(*[st.sampled_from(list(LIBRARIES))] * 2),
    agg=st.sampled_from(["any", "count", "sum", "mean", "max", "time_to_event"]),
    seen=st.sampled_from(["ever", "lately", "in returns", "given"]),
)
def test_the_rows_of_several_tables_count_as_a_plain_loop_does(seed, clock, libraries, agg, seen):
    first, second = (LIBRARIES[name] for name in libraries)
    orders = shop(4, clock, seed, n_rows=6)[0]["orders"]
    returns = shop(6, clock, seed + 1, n_rows=3)[0]["orders"]
    tables = {"orders": first(orders), "returns": second(returns.rename(columns={"at": "on"}))}
    given_keys = pd.DataFrame({"key": [9, 2, 0, 2], "rank": 1})
    among = {"in returns": tables["returns"], "given": second(given_keys)}.get(seen)
    at, recently = CLOCKS[clock], length(9, clock) if seen == "lately" else None
    found = future_targets(
        tables,
        "key",
        time=TIME,
        cutoffs=at([30, 10]),
        horizon=length(12, clock),
        column="amount",
        agg=agg,
        among=among,
        seen_within=recently,
        until=at([50])[0],
    )
    both, expected = pd.concat([orders, returns]), []
    for cutoff, end in zip(at([10, 30]), at([22, 42]), strict=True):
        for key in range(10):
            past = visible(returns if seen == "in returns" else both, "at", key, cutoff, recently)
            future = visible(both, "at", key, end, length(12, clock))
            label = plain_label(future, agg, cutoff, end, (end - cutoff) / 12)
            if label and (key in (0, 2, 9) if seen == "given" else len(past)):
                expected.append((key, cutoff, *label))
    assert nw.from_native(found).rows() == expected
    assert type(found) is type(tables["orders"] if among is None else among)


def test_tables_may_differ_in_the_types_of_their_keys_and_in_their_zones():
    at = pd.to_datetime(["2024-01-01 12:00", "2024-01-10 22:00", "2024-01-19 12:00"], utc=True)
    tables = {
        "posts": pa.RecordBatch.from_pandas(pd.DataFrame({"user": [7, 7, 9], "at": at})),
        "likes": pd.DataFrame({"user": ["8", "7 ", "8"], "at": at.tz_convert("Asia/Tokyo")}),
    }
    options = {"time": "at", "cutoffs": "2024-01-10T21:00Z", "horizon": "9D", "agg": "count"}
    found = future_targets(tables, "user", **options).to_pydict()
    assert (found["user"], found["target"]) == (["7", "8"], [2, 1])

    tables["likes"] = pd.DataFrame({"user": "ann", "at": at})
    with pytest.raises(ValueError, match="different types.*'likes'.*'posts'"):
        future_targets(tables, "user", **options)
    tables["likes"] = pd.DataFrame({"user": 7, "at": at.tz_localize(None)})
    with pytest.raises(ValueError, match="'posts.at'.*with a time zone.*'likes.at'.*without"):
        future_targets(tables, "user", **options)


def test_only_the_table_that_has_only_dates_waits_for_the_end_of_the_day():
    days = pd.date_range("2024-01-01", periods=9)
    dated = pd.DataFrame({"key": "dated", "at": days[[4, 8]]})
    exact = pd.DataFrame({"key": "exact", "at": days[[4, 8]] + pd.Timedelta("9h")})
    options = {"time": "at", "cutoffs": "2024-01-05 12:00", "horizon": "2D"}
    tables, both = {"exact": exact, "dated": dated}, pd.DataFrame({"key": ["dated", "exact"]})
    assert future_targets(tables, "key", **options)["key"].tolist() == ["exact"]
    assert future_targets(tables, "key", among=both, **options)["target"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ({}, {}, "at least one table"),
        ({"web": WEB, "all": EVERYONE}, {"time": {"web": "at", "all": None}}, "time of each"),
        ({"web": WEB, "store": STORE}, {"time": {"web": "at"}}, "time of each"),
        ({"web": WEB, "all": EVERYONE}, {}, "'at' is not a column of the table 'all'"),
        ({"web": WEB, "store": STORE[["buyer", "at"]]}, {"column": "paid"}, "'store'.*Every table"),
        (WEB[:0], {"among": EVERYONE}, "`elements` has no rows"),
    ],
)
def test_mistakes_are_named(tables, options, message):
    with pytest.raises(ValueError, match=message):
        future_targets(tables, "buyer", cutoffs=MONTHS, horizon="9D", **{"time": "at"} | options)


@pytest.mark.parametrize("among", [None, WEB, EVERYONE], ids=["none", "dated", "undated"])
@pytest.mark.parametrize("kept", ["at < '2024-08-01'", "at > '2023-08-10'"])
def test_a_feed_that_ends_early_or_starts_late_is_refused(kept, among):
    tables = {"web": WEB, "store": STORE.query(kept)}
    refused_unless_allowed(
        "holes",
        "'store.at' of `elements` has few rows or none",
        lambda allow: labels(tables, among=among, allow=allow),
    )


def test_a_rare_or_empty_table_neither_ends_the_data_nor_leaves_a_hole():
    rare = STORE[STORE["at"].between("2023-10-01", "2024-06-01")][::300]
    tables = {"none": pd.DataFrame([]), "rare": rare, "web": WEB}
    for among in (None, WEB, EVERYONE):
        expected = labels(pd.concat([rare, WEB]), among=among, agg="count")
        pd.testing.assert_frame_equal(labels(tables, among=among, agg="count"), expected)


@pytest.mark.parametrize("kept", ["not '2024-03-01' < at < '2024-03-25'", "at > '2023-08-10'"])
def test_given_keys_do_not_show_that_the_feed_is_whole(kept):
    with pytest.raises(DataError, match="allow='holes'"):
        labels(WEB.query(kept), among=EVERYONE)


@pytest.mark.parametrize(
    "among",
    [
        WEB.rename(columns={"at": "At"}),
        WEB.groupby("buyer")["at"].max().rename("last").astype(str),
        pl.from_pandas(WEB).lazy().rename({"at": "when"}),
    ],
    ids=["misspelt", "a row per key, as text", "lazy"],
)
def test_a_time_under_another_name_does_not_leave_among_undated(among):
    refused_unless_allowed(
        "late_dates",
        "`among` has no column 'at'.*rename it to 'at'",
        lambda allow: labels(WEB, among=among, allow=allow),
    )


def test_given_pairs_may_all_be_new_but_not_a_column_that_is_written_in_another_way():
    rows = pd.DataFrame({"key": range(30), "item": [f"a{j}" for j in range(30)], "day": range(30)})
    pairs = rows[["key"]].assign(item=rows["item"].to_numpy()[::-1])

    def label(pairs, allow=()):
        options = {"time": "day", "cutoffs": 10, "horizon": 10, "allow": allow}
        return future_targets(rows, ["key", "item"], among=pairs, **options)["target"].tolist()

    assert label(pairs) == label(pairs.assign(item="a99")) == [0] * 30
    for wrong in (pairs.assign(item="A-1"), pairs.assign(key=pairs["key"] + 100)):
        refused_unless_allowed("unmatched_keys", "No key in", partial(label, wrong))


def test_given_keys_may_have_features_and_earlier_dates():
    buyers = EVERYONE.assign(born=pd.Timestamp("1990"), score=1e20, tags=[["a"]] * len(EVERYONE))
    assert len(labels(WEB, among=buyers)) == len(EVERYONE) * len(MONTHS)

    rows = pd.DataFrame({"key": [1, 1, 2], "item": "a", "day": [1, 12, 25]})
    pairs = pd.DataFrame({"key": [1, 1], "item": pd.Categorical(["b", "a"]), "price": [50, 90]})
    options = {"by": ["key", "item"], "time": "day", "cutoffs": 10, "horizon": 10}
    found = future_targets(rows, among=pairs, **options)
    assert (found["item"].tolist(), found["target"].tolist()) == (["a", "b"], [1, 0])
    assert found["item"].dtype == "category"
    with pytest.raises(DataError, match="'days' has times after"):
        future_targets(rows, among=rows.rename(columns={"day": "days"}), **options)
