"""Models of sets under three keys, from the tables to a served prediction."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

import sksets
from sksets import group_sets
from sksets._encoding.table_rows import TableRows
from sksets._training import Trainer, Verdict
from sksets.model_selection import CutoffSplit
from tests.alone import only_paths
from tests.histories.payments import BY, N_DAYS, events, is_seen, linked, payments
from tests.serving.test_serving import check_export
from tests.small import needs_exporter, regressor, survival

TABLES, SETS, RISK = payments()
X, EARLY, LATE = linked(TABLES, SETS), slice(300), slice(300, None)


@pytest.fixture(scope="module")
def paths_only():
    """As after a trial that the networks failed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "try_networks", lambda *_: Verdict.DROP)
        model = regressor().fit(X[EARLY], RISK[EARLY])
    assert not model.path_weights_.get("networks")
    return model


@pytest.fixture(scope="module")
def networks_only():
    return regressor(early_stopping=False).fit(X[EARLY], RISK[EARLY])


@pytest.fixture(params=["paths_only", "networks_only"])
def model(request):
    return request.getfixturevalue(request.param)


def with_another_future(rows, key, cutoff, rng):
    """From the cutoff on, some rows go, some come and the others change. All are shuffled."""
    later = rows[rows["at"] >= cutoff].sample(frac=0.7, random_state=rng)
    later = later.assign(amount=-later["amount"], article=rng.permutation(later["article"]))
    new = events(rng, key, 100)
    new["at"] = rng.choice([cutoff, cutoff + 1, *range(cutoff, N_DAYS)], len(new))
    new.loc[:30, "at"] = cutoff
    new.loc[::9, ["amount", "article"]] = 4.0, "unheard of"
    return pd.concat([rows[rows["at"] < cutoff], later, new]).sample(frac=1, random_state=rng)


@pytest.mark.parametrize("seed", range(4))
def test_no_row_from_a_sets_cutoff_on_moves_its_prediction(model, seed):
    rng = np.random.default_rng(seed)
    cutoff, expected = rng.choice(SETS["cutoff"][50:-50]), model.predict(X)
    tables = {name: with_another_future(TABLES[name], key, cutoff, rng) for name, key in BY.items()}
    is_later = (SETS["cutoff"] > cutoff).to_numpy()
    changes = np.abs(model.predict(linked(tables, SETS)) - expected)
    assert changes[~is_later].max() < 1e-9 and changes[is_later].min() > 1e-6
    last = np.flatnonzero(~is_later)[-1:]
    alone = model.predict(linked(tables, SETS.iloc[last]))
    np.testing.assert_allclose(alone, expected[last], atol=1e-9)


@pytest.mark.parametrize("name", BY)
def test_an_earlier_row_moves_just_the_sets_that_see_it(model, name):
    rows = TABLES[name].copy()
    seen = is_seen(name, rows, SETS)
    row = seen.sum(0).argmax()
    rows.loc[row, "amount"] += 1
    changes = np.abs(model.predict(linked(TABLES | {name: rows}, SETS)) - model.predict(X))
    np.testing.assert_array_equal(changes > 1e-9, seen[:, row])


def test_later_sets_are_predicted_from_all_three_keys_with_intervals(paths_only):
    assert paths_only.score(X[LATE], RISK[LATE]) > 0.8
    low, high = paths_only.predict_interval(X[LATE], 0.8).T
    assert 0.65 < np.mean((low < RISK[LATE]) & (RISK[LATE] < high)) < 0.95
    assert np.mean(high - low) < RISK.std()


def test_a_saved_or_pickled_model_predicts_the_same(model, tmp_path):
    sksets.save(model, tmp_path / "model")
    for copy in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def forbid_reading_rows(monkeypatch):
    monkeypatch.setattr(TableRows, "index", property(lambda _: pytest.fail("Rows were read.")))


def test_without_the_networks_no_row_is_encoded_for_them(paths_only, networks_only, monkeypatch):
    expected = paths_only.predict(X)
    forbid_reading_rows(monkeypatch)
    np.testing.assert_array_equal(paths_only.predict(X), expected)
    with pytest.raises(pytest.fail.Exception):
        networks_only.predict(X)


@needs_exporter
@pytest.mark.slow
def test_ramps_are_served_and_no_row_is_encoded(paths_only, tmp_path, monkeypatch):
    assert paths_only._model.module.paths["kernel"].ramp_slopes.any()
    forbid_reading_rows(monkeypatch)
    check_export(paths_only, X[LATE], tmp_path / "model.onnx")


@needs_exporter
@pytest.mark.slow
def test_the_networks_are_served(tmp_path, monkeypatch):
    only_paths(monkeypatch)
    model = regressor().fit(X[EARLY], RISK[EARLY])  # with sets held out, for the intervals
    assert model.path_weights_["networks"] == 1
    check_export(model, X[LATE], tmp_path / "model.onnx")


@pytest.mark.slow
def test_a_search_runs_forward_in_time():
    model = regressor(max_epochs=1, num_blocks=0)
    search = GridSearchCV(model, {"lr": [0.01]}, cv=CutoffSplit(1, gap=0), refit=False)
    assert search.fit(X, RISK).best_score_ > 0.8


@pytest.mark.slow
def test_durations_are_learned():
    lives = np.exp(-2 * RISK) * np.random.default_rng(0).uniform(0.8, 1.2, len(RISK))
    y = pd.DataFrame({"event": lives < 3, "duration": lives.clip(max=3)})
    model = survival(max_epochs=1).fit(X[EARLY], y[EARLY])
    assert model.score(X[LATE], y[LATE]) > 0.8
    assert (np.diff(model.predict_survival(X[LATE], [0.5, 1, 2])) <= 0).all()


@pytest.mark.slow
def test_several_keys_need_no_time(tmp_path):
    tables = {name: rows[:200].drop(columns="at") for name, rows in TABLES.items()}
    sets = SETS.drop(columns="cutoff").drop_duplicates()
    y = 0
    for name, key in BY.items():
        y = y + sets[key].map(tables[name].groupby(key)["amount"].mean()).fillna(0).to_numpy()
    X, is_new = group_sets(tables, BY, sets=sets), (sets["card"] < 12).to_numpy()
    model = regressor(max_epochs=1).fit(X[~is_new], y[~is_new])
    found = model.predict(X[is_new])
    assert r2_score(y[is_new], found) > 0.8
    sksets.save(model, tmp_path / "model")
    request = group_sets(tables, BY, sets=sets[is_new][:1])
    np.testing.assert_allclose(sksets.load(tmp_path / "model").predict(request), found[:1])
