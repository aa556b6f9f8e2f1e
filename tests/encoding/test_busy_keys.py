"""The work of encoding grows with the rows plus the sets, however many sets share a key."""

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning, group_sets
from sksets._data import read_sets
from sksets._encoding import Encoding, Needs, fit_encoding, items
from sksets._encoding.items import ItemColumn
from sksets._encoding.level_keys import keys_of

N_ROWS = 3000


def sales(n_shops):
    """Seven rows to a moment, and a set for each row that sees the earlier ones."""
    rng, places = np.random.default_rng(0), np.arange(N_ROWS)
    rows = pd.DataFrame({"card": places % 500, "shop": places % n_shops, "at": places // 7})
    rows["article"] = [f"a{j}" for j in rng.integers(60, size=N_ROWS)]
    tables = {"cards": rows.drop(columns="shop"), "shops": rows.drop(columns="card")}
    sets = rows[["card", "shop"]].assign(now=rows["at"])
    X = group_sets(tables, {"cards": "card", "shops": "shop"}, sets=sets, time="at", cutoff="now")
    return rows, read_sets(X)


@pytest.mark.parametrize("n_shops", [1, 30])
def test_batches_read_the_rows_a_few_times_at_most(n_shops, monkeypatch):
    _, store = sales(n_shops)
    encoding = fit_encoding(store, None, Needs(n_read=4))
    monkeypatch.setattr(Encoding, "batch_size", 50)
    batches = encoding.batches(store)
    n_read = sum(t.union().rows.sizes.sum() for own in batches for t in store.take(own).tables)
    assert len(batches) > 1 and n_read < 5 * 2 * N_ROWS
    assert sorted(np.concatenate(batches)) == list(range(N_ROWS))


def test_batches_stop_growing_where_their_statistics_would_take_too_much_memory(monkeypatch):
    _, store = sales(n_shops=1)
    encoding = fit_encoding(store, None, Needs(n_read=4))
    monkeypatch.setattr("sksets._encoding.encoding._MAX_SETS", 25)
    assert max(map(len, encoding.batches(store))) > 100
    monkeypatch.setattr("sksets._encoding.encoding._MAX_STATISTICS", 100 * encoding.n_statistics)
    assert max(map(len, encoding.batches(store))) == 100


def test_a_shared_table_with_no_time_keeps_its_items_or_says_why_not(monkeypatch):
    tags = pd.DataFrame({"key": np.arange(N_ROWS) % 10, "tag": np.arange(N_ROWS) // 40})
    sets = pd.DataFrame({"key": np.arange(1000) % 10, "offer": range(1000)})
    store = read_sets(group_sets({"tags": tags.astype({"tag": str})}, {"tags": "key"}, sets=sets))
    assert ItemColumn.fit(store, 0, 0, n_counted=20).count(store)[0].sum() == 100 * N_ROWS
    monkeypatch.setattr(items, "_MIN_BUDGET", 0)
    with pytest.warns(DataWarning, match="only the 20 commonest levels of 'tags.tag'"):
        assert ItemColumn.fit(store, 0, 0, n_counted=20) is None


def test_under_a_busy_key_items_are_counted_in_the_latest_whole_events(monkeypatch):
    rows, store = sales(n_shops=5)
    assert ItemColumn.fit(store, 1, 0, n_counted=20).n_latest is None  # small data is read whole
    monkeypatch.setattr(items, "_MIN_BUDGET", 0)
    monkeypatch.setattr(items, "_ROWS_PER_SET", 32)
    assert ItemColumn.fit(store, 0, 0, n_counted=20).n_latest is None  # no card is busy
    column = ItemColumn.fit(store, 1, 0, n_counted=20)
    counts, _ = column.count(store)
    assert 10 < column.n_latest < 100 and counts.sum() < 100 * N_ROWS
    for place in range(0, N_ROWS, 97):
        shop, now = rows.loc[place, ["shop", "at"]]
        seen = rows[(rows["shop"] == shop) & (rows["at"] < now)]
        latest = seen[seen["at"].rank(method="max", ascending=False) <= column.n_latest]
        expected = (keys_of(list(latest["article"]))[:, None] == column.keys).sum(0)
        np.testing.assert_array_equal(counts[[place]].toarray()[0], expected)
