"""Categories with more levels than the statistics count."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random as sparse_random
from sklearn.linear_model import Ridge

import sksets
from sksets import group_sets
from sksets._data import read_sets
from sksets._encoding import items
from sksets._encoding.level_keys import keys_of
from sksets._paths import items_fit
from tests.alone import path_alone
from tests.problems import baskets
from tests.small import classifier, needs_exporter, regressor


def histories(rows):
    return group_sets(rows, "key", time="t")


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_every_item_counts(loss, monkeypatch):
    path_alone(monkeypatch, "item_counts")
    rows, y = baskets(1500, 300)
    X, y = histories(rows), y + 20
    model = regressor(loss=loss).fit(X[:1300], y[:1300])
    assert model.score(X[1300:], y[1300:]) > (0.7 if loss == "absolute_error" else 0.95)


def test_classes_are_learned_from_items(monkeypatch):
    path_alone(monkeypatch, "item_counts")
    rows, y = baskets(1500, 100)
    X, y = histories(rows), np.digitize(y, [-1.5, 2])
    assert classifier().fit(X[:1300], y[:1300]).score(X[1300:], y[1300:]) > 0.7


def test_with_no_time_it_takes_over_where_the_statistics_stop_counting(monkeypatch):
    path_alone(monkeypatch, "item_counts")
    rows, y = baskets(1000, 200)
    X = group_sets(rows, "key", drop="t")
    assert regressor().fit(X[:800], y[:800])._model.encoding.items == []
    monkeypatch.setattr("sksets._encoding.statistics.plan._MAX_COUNTED_LEVELS", 50)
    assert regressor().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.95


def test_a_level_that_goes_with_the_target_gets_statistics_of_its_own(monkeypatch):
    path_alone(monkeypatch, "kernel")
    rows, _ = baskets(800, 300, size=30)
    is_it = (rows["product"] == "p7").groupby(rows["key"]).any().to_numpy()
    X = histories(rows)
    model = classifier().fit(X[:600], is_it[:600])
    (followed,) = (own for own in model._model.encoding.statistics if own.kind == "followed")
    assert keys_of(["p7"])[0] in followed.keys
    assert model.score(X[600:], is_it[600:]) > 0.99


def test_counts_equal_a_plain_filter_in_any_batch(monkeypatch):
    rows, _ = baskets(30, 40)
    sets = pd.DataFrame({"key": np.arange(30).repeat(3), "cutoff": [0, 4, 9] * 30})
    store = read_sets(group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff"))
    (column,) = items.fit_items(store, [[20], []])
    counts, faded = column.count(store)
    for row, (key, cutoff) in enumerate(sets.to_numpy()):
        own = rows[(rows["key"] == key) & (rows["t"] < cutoff)]
        is_level = keys_of(own["product"])[:, None] == column.keys
        np.testing.assert_array_equal(counts[row].toarray()[0], is_level.sum(0))
        fading = np.exp((own["t"] - cutoff) / column.fading_age)
        np.testing.assert_allclose(faded[row].toarray()[0], fading.to_numpy() @ is_level)
    whole = items.count_items([column], store)
    monkeypatch.setattr(items, "_BATCH_ROWS", 10)
    assert (items.count_items([column], store) != whole).nnz == 0
    assert (items.fit_items(store, [[20], []])[0].idf == column.idf).all()


def test_a_level_of_one_key_is_no_item_however_many_cutoffs_see_it():
    rows, _ = baskets(40, 30)
    rows.loc[rows["key"] == 0, "product"] = "own"
    sets = pd.DataFrame({"key": np.arange(40).repeat(2), "cutoff": [4, 9] * 40})
    store = read_sets(group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff"))
    assert keys_of(["own"])[0] not in items.fit_items(store, [[20], []])[0].keys


@pytest.mark.slow
def test_levels_that_only_later_sets_see_do_not_shape_the_fit():
    rows, y = baskets(300, 100)
    sets = pd.DataFrame({"key": np.tile(range(300), 2), "cutoff": np.repeat([6, 9], 300)})
    found = []
    for later in (rows["product"], "p3", "new"):
        table = rows.assign(product=rows["product"].where(rows["t"] < 6, later))
        X = group_sets(table, "key", sets=sets, time="t", cutoff="cutoff")[:300]
        model = regressor().fit(X, y)
        found.append(model.predict(X))
    assert model.path_weights_["items"] > 0
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-9)


def test_conjugate_gradients_find_the_ridge_solution(monkeypatch):
    monkeypatch.setattr(items_fit, "_ITERATIONS", 40)
    monkeypatch.setattr(items_fit, "_PENALTIES", [5.0, 0.5])
    rng = np.random.default_rng(0)
    counts = sparse_random(80, 12, 0.3, "csr", np.float32, random_state=0)
    weights, targets = rng.random((2, 80, 2), np.float32)
    _, (slopes, intercepts) = items_fit._ridge_path(counts, weights, targets)
    for j in range(2):
        twin = Ridge(0.5).fit(counts.toarray(), targets[:, j], weights[:, j])
        np.testing.assert_allclose(slopes[:, j], twin.coef_, atol=1e-4)
        assert intercepts[j] == pytest.approx(twin.intercept_, abs=1e-4)


def test_the_key_of_a_level_never_changes():
    assert keys_of(["17", "é"]).tolist() == [-5441670452138395360, 3394012004367669963]


@pytest.fixture(scope="module")
def fitted():
    rows, y = baskets(700, 100)
    X = histories(rows)
    model = regressor(num_blocks=0).fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    assert model.path_weights_["items"] > 0.5 and model.score(X[500:], y[500:]) > 0.9
    rows.loc[rows["key"] == 1, "product"] = "unseen"
    return model, histories(rows)[:40]


def test_items_are_stored_and_ignore_batch_mates(fitted):
    model, X = fitted
    alone = np.concatenate([pickle.loads(pickle.dumps(model)).predict(X[[j]]) for j in (0, 2, 3)])
    np.testing.assert_allclose(alone, model.predict(X)[[0, 2, 3]], atol=1e-9)


@needs_exporter
@pytest.mark.slow
def test_items_are_served(fitted, tmp_path):
    model, X = fitted
    sksets.export_onnx(model, tmp_path / "model.onnx")
    served = sksets.serving.load(tmp_path / "model.onnx")
    for sets in (X, X[[1]]):
        np.testing.assert_allclose(served.predict(sets), model.predict(sets), atol=1e-4)
