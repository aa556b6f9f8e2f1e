import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, _data, group_sets
from tests.data.contents import every_type, fingerprints
from tests.histories.tables import CLOCKS, length, visible


def test_equal_content_gives_equal_fingerprints():
    values = np.array([[0.1, 0.0], [np.nan, 3.0]], dtype=np.float32)
    other = np.array([[-np.nan, 3.0], [values[0, 0], -0.0]])
    assert fingerprints(SetArray([values])) == fingerprints(SetArray([other]))
    assert fingerprints(SetArray([["a"], ["b"]]))[1] == fingerprints(SetArray([["b"]]))[0]


def test_different_sets_of_round_numbers_never_collide():
    rows = list(itertools.product([-2.0, -1.0, 0.0, 1.0, 2.0, np.nan], repeat=2))
    sets = [
        np.array(chosen).reshape(-1, 2)
        for size in range(4)
        for chosen in itertools.combinations_with_replacement(rows, size)
    ]
    found = fingerprints(SetArray(sets))
    assert len(set(found)) == len(sets)
    share_of_ones = np.unpackbits(found.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    np.testing.assert_allclose(share_of_ones, 0.5, atol=0.03)


def test_every_kind_of_column_counts_at_both_levels():
    for values in ([1, 2], ["a", None], pd.to_datetime(["2020", "2021"])):
        for column in (values, [[value] for value in values]):
            X = SetArray(pd.DataFrame({"same": [[0], [0]], "c": column}))
            assert len(set(fingerprints(X))) == 2


def test_chunks_and_views_change_nothing(monkeypatch):
    X = every_type().group()[0]
    expected = fingerprints(X)
    monkeypatch.setattr("sksets._data.store.table._CHUNK_CELLS", 8 * 40)
    np.testing.assert_array_equal(fingerprints(X), expected)
    np.testing.assert_array_equal(fingerprints(X[[1, 3, 1, 3, 0, 1]]), expected[[1, 3, 1, 3, 0, 1]])


@pytest.mark.parametrize(("clock", "window"), [("naive", None), ("integers", 3), ("floats", 2)])
def test_histories_are_equal_just_where_their_rows_and_ages_are(monkeypatch, clock, window):
    """Few values and times, so that many sets are equal but for the calendar or the order."""
    monkeypatch.setattr("sksets._data.store.hashing.BATCH_CELLS", 50)
    rng, at = np.random.default_rng(0), CLOCKS[clock]
    rows = pd.DataFrame({"key": rng.integers(60, size=200), "x": rng.integers(2, size=200)})
    rows["at"] = at(rng.integers(5, size=200) + rows["key"])
    sets = pd.DataFrame({"key": np.arange(60).repeat(4)})
    sets["cutoff"] = at(sets["key"] + sets.index % 4 + 2)
    window = window and length(window, clock)
    X = group_sets(rows, "key", sets=sets, time="at", cutoff="cutoff", window=window)

    contents = []
    for key, cutoff in sets.itertuples(index=False):
        own = visible(rows, "at", key, cutoff, window)
        contents.append(str(sorted(zip(cutoff - own["at"], own["x"], strict=True))))
    expected = pd.Series(contents).factorize()[0]
    assert 20 < expected.max() < 200
    np.testing.assert_array_equal(pd.factorize(fingerprints(X))[0], expected)
    np.testing.assert_array_equal(fingerprints(X[::-7]), fingerprints(X)[::-7])


@pytest.mark.parametrize("time", ["at", None])
def test_other_dates_count_as_ages(time):
    def of(due, cutoff, shift=0):
        days = CLOCKS["naive"](np.array([1, 2, *due, cutoff]) + shift)
        bills = pd.DataFrame({"key": 0, "due": days[2:4]} | ({"at": days[:2]} if time else {}))
        yesterday = pd.DataFrame({"key": [0], "at": days[-1] - pd.Timedelta("1D")})
        tables = {"events": yesterday, "bills": bills}
        X = group_sets(tables, "key", time={"events": "at", "bills": time}, cutoff=days[-1])
        return fingerprints(X)[0]

    assert of([3, 4], 9) == of([3, 4], 9, shift=100)
    assert len({of([3, 4], 9), of([2, 5], 9), of([4, 5], 9), of([3, 4], 10)}) == 4


def test_a_matched_key_counts():
    store = _data.read_sets([[1.0], [1.0], [1.0]])
    key = _data.Field("team", "number", np.array([[7], [8], [7]]))
    found = _data.fingerprints(replace(store, features=replace(store.features, keys=(key,))))
    assert found[0] == found[2] != found[1]


def test_a_busy_key_costs_its_rows_and_not_the_sum_of_the_sizes():
    n = 200_000  # the sets hold 6e10 rows
    rows = pd.DataFrame({"key": 0, "at": np.arange(n), "x": np.arange(n) % 7})
    sets = pd.DataFrame({"key": 0, "cutoff": np.arange(n) + 1})
    tables, time = {"events": rows, "facts": rows[["key", "x"]]}, {"events": "at", "facts": None}
    X = group_sets(tables, "key", sets=sets, time=time, cutoff="cutoff")
    assert len(np.unique(fingerprints(X))) == n
