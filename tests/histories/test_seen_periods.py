"""A test set whose key was trained on at a later cutoff."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksets import DataError, group_sets
from sksets.preprocessing import ElementWise
from tests.refusals import refused_unless_allowed
from tests.small import regressor, survival

ROWS = pd.DataFrame({"key": np.arange(12).repeat(3), "day": [1, 11, 21] * 12, "x": np.arange(36.0)})
SETS = pd.DataFrame({"key": np.tile(range(12), 3), "now": np.repeat([10, 20, 30], 12)})
Y = np.arange(36.0) % 5 + 1
QUICK = {"max_epochs": 1, "early_stopping": False}


def histories(sets=SETS):
    return group_sets(ROWS, "key", sets=sets, time="day", cutoff="now")


def test_only_sets_before_a_trained_cutoff_of_their_key_are_refused():
    X, is_trained = histories(), ((SETS["key"] < 8) & (SETS["now"] == 20)).to_numpy()
    model = regressor(**QUICK).fit(X, Y, sample_weight=is_trained.astype(float))
    for sets in (X[12:], X[8:12], histories()[:12]):  # the same or later, other keys, a request
        assert len(model.predict(sets)) == len(sets)
    found = refused_unless_allowed(
        "seen_periods",
        r"67% of the sets in X, such as \(0, 10\).*CutoffSplit",
        lambda allow: model.set_params(allow=allow).predict(X[:12]),
    )
    assert found.shape == (12,)


def test_a_score_is_refused_for_sets_that_were_grouped_apart():
    model = survival(**QUICK).fit(histories(SETS[12:]), Y[12:])
    assert 0 < model.score(histories(SETS[12:]), Y[12:]) <= 1
    with pytest.raises(DataError, match="later cutoff"):
        model.score(histories(SETS[:12]), Y[:12])


def test_a_split_is_known_behind_a_transformer_and_in_a_worker():
    X = pickle.loads(pickle.dumps(histories()))[:, ["x"]]  # as a parallel search sends it
    model = make_pipeline(ElementWise(StandardScaler()), regressor(**QUICK)).fit(X[12:], Y[12:])
    assert len(model.predict(X[12:])) == 24
    with pytest.raises(DataError, match="later cutoff"):
        model.predict(X[:12])


def test_a_candidate_is_no_training_set_for_sharing_its_history_with_one():
    X = histories(pd.concat([SETS.assign(offer=offer) for offer in (1.5, 2.5)]))
    model = regressor(**QUICK).fit(X[:36], Y)
    with pytest.raises(DataError, match="later cutoff"):
        model.predict(X[36:])


def test_validation_sets_are_checked_too():
    X = histories()
    with pytest.raises(DataError, match="sets in X_val"):
        regressor().fit(X[12:], Y[12:], X_val=X[:12], y_val=Y[:12])


def test_the_notes_keep_no_rows_alive_and_are_not_stored():
    X = histories()
    model, rows = regressor(**QUICK).fit(X, Y), weakref.ref(X._store.tables[0].fields[0].matrix)
    assert len(model.predict(X)) == 36
    del X
    assert rows() is None
    assert model._trained and not pickle.loads(pickle.dumps(model))._trained
