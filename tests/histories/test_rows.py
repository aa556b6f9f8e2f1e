"""Which rows of a history the networks read, and what they are told about them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from sksets import group_sets
from sksets._data import read_sets
from sksets._encoding import Needs, fit_encoding
from sksets._encoding.timing import Timing
from tests import problems
from tests.alone import path_alone
from tests.histories.tables import group, shop, visible
from tests.internals import source_of
from tests.small import classifier, regressor


def test_a_sample_keeps_the_latest_rows_and_stands_for_every_other_equally():
    timing = Timing(1.0, 0.0, 1.0, n_read=None, latest_only=False)
    places, weights = timing.sample(np.full(20_000, 40), 8, np.random.default_rng(0))
    assert (places[:, 4:] == [36, 37, 38, 39]).all() and (np.diff(places) > 0).all()
    np.testing.assert_allclose(np.bincount(places.ravel(), weights.ravel()) / 20_000, 1, atol=0.1)


def rows_read(sizes, needs):
    """For histories of these sizes, the places of the rows that a prediction reads, and weights."""
    rows = pd.DataFrame({"key": np.arange(len(sizes)).repeat(sizes)})
    sets = pd.DataFrame({"key": range(len(sizes))})
    store = read_sets(group_sets(rows.assign(t=rows.index), "key", sets=sets, time="t"))
    (index,) = fit_encoding(store, None, needs).encode(store, np.float32).indexes
    read, weights = index.read(np.arange(len(sizes)), needs.n_read)
    return read - index.starts[:, None], weights


def test_a_prediction_samples_by_the_sets_own_size_alone():
    alone, _ = rows_read([99], Needs(n_read=6))
    together, weights = rows_read([3, 99, 0, 500], Needs(n_read=6))
    np.testing.assert_array_equal(alone[0], together[1])
    assert weights[[0, 2]].sum(1).tolist() == [3, 1] and alone.min() < 50
    latest, _ = rows_read([99], Needs(statistics=False, n_read=3))
    assert latest.tolist() == [[96, 97, 98]]


def test_shared_rows_get_each_sets_own_ages_and_ranks():
    tables, sets = shop(clock="floats")
    X, y = group(tables, sets)
    model = classifier(max_epochs=0).fit(X, y)
    encoding, source = model._model.encoding, source_of(model, model._read(X))
    for row, (key, cutoff) in enumerate(zip(sets["key"], sets["cutoff"], strict=True)):
        ages = cutoff - visible(tables["orders"], "at", key, cutoff)["at"]
        if 0 < len(ages) <= encoding.n_read:
            expected = encoding.tables[0].timing.columns(ages, ages.rank(method="dense") - 1)
            (chunk,) = source.batch(np.array([row])).buckets[0]
            np.testing.assert_allclose(chunk.tables[0].numbers[0, :, -4:], expected, atol=1e-5)


def test_a_weighted_sample_pools_like_the_rows_that_it_stands_for():
    rows = pd.DataFrame({"key": np.arange(20).repeat(60), "t": 0})
    X = group_sets(rows.assign(x=0.5 * rows["key"]), "key", time="t")
    model = regressor(max_epochs=0, max_set_size=4, block="isab").fit(X, np.arange(20.0))
    source = source_of(model, model._read(X))
    sampled = source.batch(np.arange(20), 4, np.random.default_rng(0))
    assert sampled.buckets[0][0].mask.sum(1).tolist() == [60] * 20
    module = model.net_.module_
    torch.testing.assert_close(module(sampled), module(source.batch(np.arange(20))))


def with_random_times(X):
    rows = pd.DataFrame(np.concatenate(X)).rename(columns=str)
    rows["key"] = np.arange(len(X)).repeat([len(elements) for elements in X])
    return group_sets(rows.assign(t=np.random.default_rng(0).random(len(rows))), "key", time="t")


@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_networks_read_old_rows():
    """Only the oldest half of each history says anything, and only in two columns together."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 80, 2))
    y = np.arange(500) % 2
    X[:, :40, 1] = X[:, :40, 0] * (2 * y[:, None] - 1)
    rows = pd.DataFrame(X.reshape(-1, 2), columns=["a", "b"])
    X = group_sets(rows.assign(key=rows.index // 80, t=rows.index % 80), "key", time="t")
    model = classifier(max_epochs=8, max_set_size=16, n_estimators=1).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95


@pytest.mark.slow
def test_rare_elements_are_found_anywhere_in_a_history(monkeypatch):
    path_alone(monkeypatch, "rare")
    train, test = (with_random_times(problems.bags(problems.KINDS, seed)) for seed in (0, 1))
    model = classifier(num_blocks=0).fit(train, problems.KINDS)
    assert roc_auc_score(problems.KINDS, model.decision_function(test)) > 0.97


def test_wide_vectors_give_few_statistics_and_the_latest_one_still_counts(monkeypatch):
    path_alone(monkeypatch, "kernel")
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(1600, 3))
    vectors = topics @ rng.normal(size=(3, 200)) + rng.normal(size=(1600, 200))
    rows = pd.DataFrame({"key": np.arange(1600) // 4, "t": np.arange(1600) % 4})
    X = group_sets(rows.assign(vector=list(vectors.astype("f2"))), "key", time="t")
    model = regressor().fit(X[:300], topics[3::4, 0][:300])
    assert model.net_.module_.spec.n_statistics < 3 * 200
    assert model.score(X[300:], topics[3::4, 0][300:]) > 0.85


def with_cards(offers, cards):
    """An order for each key, and `cards` as a table with no time."""
    orders = pd.DataFrame({"key": offers["key"].unique(), "at": pd.Timestamp("2024-01-01")})
    time = {"orders": "at", "cards": None}
    tables = {"orders": orders, "cards": cards}
    return read_sets(group_sets(tables, "key", sets=offers, time=time, cutoff="cutoff"))


def test_candidates_share_the_rows_of_a_table_with_no_time_unless_their_dates_differ():
    days = pd.date_range("2023-01-01", periods=6)
    cards = pd.DataFrame({"key": [0, 0, 0, 1, 1, 1], "item": list("abcabd"), "opened": days})
    offers = pd.DataFrame({"key": np.repeat([0, 1], 4), "item": list("abcd") * 2})
    offers["cutoff"] = pd.Timestamp("2024-02-01")
    offers["listed"] = pd.Timestamp("2023-03-01")
    offers.loc[7, "listed"] = pd.Timestamp("2023-04-01")
    store = with_cards(offers, cards)
    encoding = fit_encoding(store, None, Needs())
    together = encoding.encode(store, np.float64)
    assert len(together.tables[1].numbers) == 3 * 3 + 1  # three copies, and the null row
    for j in range(len(store)):
        alone = encoding.encode(store.take([j]), np.float64)
        np.testing.assert_allclose(alone.statistics[0], together.statistics[j])
        start = together.indexes[1].starts[j]
        shared = together.tables[1].numbers[start : start + 3]
        np.testing.assert_allclose(alone.tables[1].numbers[:3], shared)


def test_a_wide_vector_is_projected_in_a_table_with_no_time_too():
    rng = np.random.default_rng(0)
    cards = pd.DataFrame({"key": np.arange(90) % 30, "text": list(rng.normal(size=(90, 400)))})
    offers = pd.DataFrame({"key": range(30), "cutoff": pd.Timestamp("2024-02-01")})
    encoding = fit_encoding(with_cards(offers, cards), None, Needs())
    assert 400 < encoding.n_statistics < 2 * 400


def test_scores_are_not_computed_where_no_column_has_words_or_items():
    offers = pd.DataFrame({"key": [0, 1], "cutoff": pd.Timestamp("2024-02-01")})
    store, asked = with_cards(offers, pd.DataFrame({"key": [0, 1], "limit": [3.0, 4.0]})), []
    fit_encoding(store, asked.append, Needs())
    assert asked == []
