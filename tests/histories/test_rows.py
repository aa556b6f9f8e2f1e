"""Which rows of a history the networks read, and what they are told about them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from sksets import group_sets
from sksets._encoding.history.shared_rows import sample_rows
from sksets._runtime import Limits, make_source
from tests import problems
from tests.alone import path_alone
from tests.histories.tables import group, shop, visible
from tests.small import classifier, regressor


def test_a_sample_keeps_the_latest_rows_and_stands_for_every_other_equally():
    places, weights = sample_rows(np.full(20_000, 40), 8, False, np.random.default_rng(0))
    assert (places[:, 4:] == [36, 37, 38, 39]).all() and (np.diff(places) > 0).all()
    np.testing.assert_allclose(np.bincount(places.ravel(), weights.ravel()) / 20_000, 1, atol=0.1)


def test_a_prediction_samples_by_the_sets_own_size_alone():
    alone, together = (sample_rows(np.array(sizes), 6, False) for sizes in ([99], [3, 99, 0, 500]))
    np.testing.assert_array_equal(alone.places[0], together.places[1])
    assert together.weights[[0, 2]].sum(1).tolist() == [3, 1] and alone.places.min() < 50
    assert sample_rows(np.array([99]), 3, True).places.tolist() == [[96, 97, 98]]


def test_shared_rows_get_each_sets_own_ages_and_ranks():
    tables, sets = shop(clock="floats")
    X, y = group(tables, sets)
    model = classifier(max_epochs=0).fit(X, y)
    encoding, store = model._model.encoding, model._read(X)
    source = make_source(store, encoding, Limits(9, 99, 99, None, 0, False), torch.device("cpu"))
    for row, (key, cutoff) in enumerate(zip(sets["key"], sets["cutoff"], strict=True)):
        ages = cutoff - visible(tables["orders"], "at", key, cutoff)["at"]
        if 0 < len(ages) <= encoding.n_read:
            expected = encoding.recencies[0].transform(ages, ages.rank(method="dense") - 1)
            (chunk,) = source.batch(np.array([row])).buckets[0]
            np.testing.assert_allclose(chunk.tables[0].numbers[0, :, -4:], expected, atol=1e-5)


def test_a_weighted_sample_pools_like_the_rows_that_it_stands_for():
    rows = pd.DataFrame({"key": np.arange(20).repeat(60), "t": 0})
    X = group_sets(rows.assign(x=0.5 * rows["key"]), "key", time="t")
    model = regressor(max_epochs=0, max_set_size=4, block="isab").fit(X, np.arange(20.0))
    limits = Limits(10**9, 10**9, 10**9, None, 0, False)
    source = make_source(model._read(X), model._model.encoding, limits, torch.device("cpu"))
    sampled = source.batch(np.arange(20), 4, np.random.default_rng(0))
    assert sampled.buckets[0][0].mask.sum(1).tolist() == [60] * 20
    module = model.net_.module_
    torch.testing.assert_close(module(sampled), module(source.batch(np.arange(20))))


def with_random_times(X):
    rows = pd.DataFrame(np.concatenate(X)).rename(columns=str)
    rows["key"] = np.arange(len(X)).repeat([len(elements) for elements in X])
    return group_sets(rows.assign(t=np.random.default_rng(0).random(len(rows))), "key", time="t")


@pytest.mark.networks_learn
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


def test_rare_elements_are_found_anywhere_in_a_history(monkeypatch):
    path_alone(monkeypatch, "rare")
    train, test = (with_random_times(problems.bags(problems.KINDS, seed)) for seed in (0, 1))
    model = classifier(num_blocks=0).fit(train, problems.KINDS)
    assert roc_auc_score(problems.KINDS, model.decision_function(test)) > 0.97


def test_wide_vectors_give_few_statistics_and_the_latest_one_still_counts(monkeypatch):
    path_alone(monkeypatch, "fold_kernel")
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(1600, 3))
    vectors = topics @ rng.normal(size=(3, 200)) + rng.normal(size=(1600, 200))
    rows = pd.DataFrame({"key": np.arange(1600) // 4, "t": np.arange(1600) % 4})
    X = group_sets(rows.assign(vector=list(vectors.astype("f2"))), "key", time="t")
    model = regressor().fit(X[:300], topics[3::4, 0][:300])
    assert model.net_.module_.spec.n_statistics < 3 * 200
    assert model.score(X[300:], topics[3::4, 0][300:]) > 0.85
