"""A fit that one value would ruin, or that learned nothing, says so."""

import warnings

import numpy as np
import pytest
import torch

from sksets import DataError, DataWarning
from tests.small import MAKERS, classifier, output, regressor, sets_of_sizes, two_classes


def means(n_sets, seed=0):
    X = sets_of_sizes(np.arange(n_sets) % 5 + 2, seed)
    return X, np.array([one[:, 0].mean() for one in X], float)


@pytest.mark.parametrize("wild", [1e5, -999, 1e30])
@pytest.mark.slow
def test_a_wild_target_is_refused_and_the_remedy_works(wild):
    X, y = means(200)
    y[7] = wild
    with pytest.raises(DataError, match="for set 7, while the rest.*absolute_error"):
        regressor(max_epochs=1).fit(X, y)
    assert regressor(loss="absolute_error").fit(X, y).score(*means(100, 1)) > 0.8


def test_a_code_in_many_targets_is_refused():
    X, y = means(100)
    y[3::5] = -999
    with pytest.raises(DataError, match=r"y is -999 for set 3 \(and as wild for 19 more\)"):
        regressor(max_epochs=1).fit(X, y)


def test_a_wild_value_in_any_target_is_refused():
    X, y = means(100)
    wild = np.where(np.isin(np.arange(100), [3, 50]), 1e6, y)
    with pytest.raises(DataError, match=r"set 3 \(and as wild for 1 more\)"):
        regressor(max_epochs=1).fit(X, np.c_[y, wild])
    with pytest.raises(DataError, match="y_val is 1e"):
        regressor(max_epochs=1).fit(X, y, X_val=X, y_val=wild)


@pytest.mark.filterwarnings("error::sksets.DataWarning")
def test_a_heavy_tail_and_a_rare_positive_stay_quiet():
    X, y = means(300)
    for target in (np.exp(2.5 * y), 100.0 * (y > 0.8)):
        assert regressor().fit(X, target).score(X, target) > 0.2


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_wild_weight_is_refused(make):
    with pytest.raises(DataError, match=r"sample_weight is 1e\+06 for set 5.*minimum"):
        make(max_epochs=1).fit(*two_classes(), np.where(np.arange(80) == 5, 1e6, 1))


@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize("early_stopping", [True, False])
def test_a_model_of_equal_sets_is_called_a_constant(make, early_stopping):
    with pytest.warns(DataWarning, match="The fitted model is a constant"):
        make(early_stopping=early_stopping).fit([np.ones((2, 2))] * 60, np.arange(60) % 2)


@pytest.mark.slow
def test_a_model_is_called_a_constant_exactly_when_it_is_one(recwarn):
    (X, y), found = means(60), set()
    warnings.simplefilter("always")
    for seed in range(8):
        recwarn.clear()
        target = np.random.default_rng(seed).permutation(y) if seed else y
        model = regressor(random_state=seed).fit(X, target)
        is_constant = np.ptp(model.predict(X)) < 1e-9
        assert sum(model.path_weights_.values()) == pytest.approx(0 if is_constant else 1)
        assert is_constant == any("is a constant" in str(w.message) for w in recwarn)
        found.add(is_constant)
    assert found == {False, True}


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.slow
def test_the_callers_autocast_changes_nothing(make, architecture):
    X, y = two_classes(30)
    model = make(architecture=architecture, batch_size=8)
    expected = output(model.fit(X, y), X)
    with torch.autocast("cpu", torch.bfloat16):
        found = output(model.fit(X, y), X)
        assert torch.is_autocast_enabled("cpu")
    np.testing.assert_array_equal(found, expected)
