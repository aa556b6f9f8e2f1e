"""Checks and reference sets where a few airports are each seen by the flights of many planes."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from sksets import DataError, DataWarning, group_sets
from sksets._data import Reference, permute_column, read_for_fit, read_for_predict, read_sets
from sksets._data.drift.samples import linked_keys

START, HOUR, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta("1h"), pd.Timedelta("1D")
BY = {"planes": "plane", "weather": "airport"}


def airports():
    """A year of hourly weather, which pauses at night, and flights at any hour of the day."""
    rng, hours = np.random.default_rng(0), np.arange(365 * 24)
    hours = np.tile(hours[hours % 24 >= 6], 3)
    weather = pd.DataFrame({"airport": np.arange(3).repeat(len(hours) // 3)})
    weather["at"] = START + hours * HOUR
    weather["warmth"] = 15 - 10 * np.cos(hours / 1400) + rng.normal(size=len(hours))
    weather["height"] = 100.0 ** weather["airport"] * rng.uniform(1, 2, len(hours))
    weather["wind"] = rng.gamma(4, size=len(hours))
    flights = pd.DataFrame({"plane": rng.integers(200, size=3000)})
    flights["airport"] = rng.integers(3, size=3000)
    flights["cutoff"] = START + (rng.uniform(24, 365 * 24, 3000) * HOUR).astype("timedelta64[s]")
    planes = flights[["plane"]].assign(at=flights["cutoff"], delay=rng.normal(size=3000))
    return planes, weather, flights


PLANES, WEATHER, FLIGHTS = airports()
IS_LATER = FLIGHTS["cutoff"] > START + 270 * DAY
NOON = START + 350 * DAY + 12.5 * HOUR


def cut(flights, weather=WEATHER, window=None):
    tables, window = {"planes": PLANES, "weather": weather}, window and {"weather": window}
    return group_sets(tables, BY, sets=flights, time="at", cutoff="cutoff", window=window)


def at(moment, airports=(0, 1, 2)):
    airport = np.resize(airports, 90)
    return pd.DataFrame({"plane": range(90), "airport": airport, "cutoff": moment})


@pytest.fixture(scope="module", params=[None, "2h", "3D"])
def read(request):
    _, schema = read_for_fit(cut(FLIGHTS[~IS_LATER], window=request.param), owner="Model")

    def read(flights, weather=WEATHER, pickled=False):
        X = cut(flights, weather, request.param)
        X = pickle.loads(pickle.dumps(X)) if pickled else X
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return read_for_predict(X, schema, owner="Model")

    return read


def test_a_later_period_a_moment_a_segment_and_a_request_are_not_refused(read):
    later, night = FLIGHTS[IS_LATER], at(NOON - 7 * HOUR)
    segments = [at(NOON, [0]), at(NOON, [2]), later[later["airport"] == 2]]
    for flights in (later, at(NOON), night, *segments, later[:1]):
        assert len(read(flights)) == len(flights)


@pytest.mark.parametrize("age", [0, 5])
def test_nor_is_an_odd_airport_that_has_just_opened(read, age):
    opened = WEATHER[(WEATHER["airport"] == 1) & (WEATHER["at"] > NOON - age * DAY)]
    weather = pd.concat([WEATHER, opened.assign(airport=3, height=opened["height"] * 1e4)])
    assert len(read(at(NOON, [3]), weather)) == 90


@pytest.mark.parametrize("flights", [at(NOON), FLIGHTS[IS_LATER]], ids=["moment", "period"])
def test_another_unit_and_a_feed_that_stopped_are_refused(read, flights):
    with pytest.raises(DataError, match=r"'weather\.wind'.*changed_values"):
        read(flights, WEATHER.assign(wind=WEATHER["wind"] * 100))
    with pytest.raises(DataError, match=r"'weather\.at' of X has no row for.*stale_table"):
        read(flights, WEATHER[WEATHER["at"] < flights["cutoff"].min() - 7 * DAY])


@pytest.mark.parametrize("read", [None], indirect=True)
def test_a_pickle_tells_of_a_feed_that_stopped_only_if_it_spans_many_keys(read):
    is_early = WEATHER["at"] < NOON - 70 * DAY
    one_closed = WEATHER[is_early | (WEATHER["airport"] != 1)]
    assert len(read(at(NOON, [1]), one_closed, pickled=True)) == 90
    assert len(read(at(NOON, [1]), one_closed[one_closed["airport"] == 1])) == 90  # fetched for it
    with pytest.raises(DataError, match="stale_table"):
        read(at(NOON), WEATHER[is_early], pickled=True)


def test_so_is_a_table_with_no_rows(read):
    with pytest.raises(DataError, match="'weather' of X has no rows"):
        read(FLIGHTS[IS_LATER], WEATHER[:0])


@pytest.mark.parametrize("read", [None], indirect=True)
@pytest.mark.parametrize("airports", [range(3, 40), [np.nan]], ids=["many", "missing"])
def test_even_if_the_keys_are_unknown(read, airports):
    with pytest.raises(DataError, match="'weather' of X has no rows"):
        read(at(NOON, airports), WEATHER[:0])


def test_but_not_one_that_was_fetched_for_just_a_new_key(read):
    assert len(read(at(NOON, [3]), WEATHER[WEATHER["airport"] == 3])) == 90


@pytest.mark.parametrize("window", [None, "2h"])
def test_the_keys_of_a_table_are_numbered_where_they_have_rows(window):
    store = read_sets(cut(FLIGHTS, window=window))
    keys, is_filled = linked_keys(store.tables[1], store), store.tables[1].sizes > 0
    assert (keys > 0).tolist() == is_filled.tolist()
    assert pd.factorize(keys[is_filled])[0].tolist() == (
        pd.factorize(FLIGHTS["airport"][is_filled])[0].tolist()
    )


@pytest.mark.parametrize("window", [None, 7])
def test_a_late_date_is_found_in_just_the_sets_that_hold_it(window):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": rng.integers(8, size=300), "at": START + np.arange(300) * HOUR})
    rows["paid"] = (rows["at"] + rng.exponential(4, 300) * HOUR).mask(rng.random(300) < 0.3)
    sets = pd.DataFrame({"key": np.arange(96) % 8, "cutoff": START + np.arange(96) * 3 * HOUR})
    pairs = sets.merge(rows).query("at < cutoff < paid")
    pairs = pairs[pairs["cutoff"] - pairs["at"] <= (window or 999) * HOUR]
    with pytest.raises(DataError, match=f"after the cutoff in {pairs['cutoff'].nunique()} sets"):
        group_sets(rows, "key", sets=sets, time="at", cutoff="cutoff", window=window and "7h")


def test_nothing_around_a_fit_costs_the_sum_of_the_sizes():
    n, rng = 100_000, np.random.default_rng(0)  # the sets hold 1e10 rows
    times = START + np.arange(2 * n) * pd.Timedelta("1min")
    rows = pd.DataFrame({"at": times, "booked": times - DAY, "blank": np.nan})
    rows = rows.assign(airport=0, gate=rng.choice(["North", "south"], 2 * n))
    flights = pd.DataFrame({"plane": np.arange(n) % 200, "airport": 0, "cutoff": times[1::2]})
    X = cut(flights, rows)
    sets, schema = read_for_fit(X, owner="Model")
    assert len(read_for_predict(X[n // 2 :], schema, owner="Model")) == n // 2

    sets, lenders = sets.take(rng.permutation(n)), np.arange(12)
    reference = Reference.make_up(sets, np.ones(n), lenders, np.ones(12), lenders[:, None], None)
    assert reference.sizes.max() > 50 * reference.sets.sizes.max()

    before = sets.tables[1]
    after = permute_column(sets, sets.names.index("weather.at"), rng).tables[1]
    np.testing.assert_array_equal(
        after.time.read(after.stops - 1), before.time.read(before.stops - 1)
    )
    was, now = (table.fields[0].read(table.stops - 1) for table in (before, after))
    assert np.mean(was == now) < 0.01 and (after.sizes == before.sizes).all()
