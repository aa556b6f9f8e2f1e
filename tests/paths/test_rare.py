"""Targets that a few elements of a large set decide."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import sksets
from sksets import group_sets
from sksets._data import read_sets
from sksets._estimators import Probe
from sksets._paths import rare, rare_fit
from sksets._runtime import Limits
from sksets.inspection import attention_weights, element_importance
from tests.internals import WHOLE, source_of
from tests.problems import KINDS, bags
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes

QUICK = {"max_epochs": 1, "max_set_size": 8, "num_blocks": 0, "validation_fraction": 0.25}


@pytest.fixture(scope="module")
def model():
    return classifier(**QUICK).fit(bags(KINDS), KINDS)


def test_rare_elements_are_found_and_each_gets_credit(model, tmp_path):
    X = bags(KINDS, 1)
    assert roc_auc_score(KINDS, model.decision_function(X)) > 0.97
    assert max(model.path_weights_, key=model.path_weights_.get) == "rare elements"
    assert sum(model.path_weights_.values()) == pytest.approx(1)
    effects = element_importance(model, X[1:20:2])
    assert np.mean([roc_auc_score(np.arange(len(e)) < 3, e) for e in effects]) > 0.97
    sksets.save(model, tmp_path / "model")
    for loaded in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert loaded.path_weights_ == model.path_weights_


@pytest.mark.parametrize(
    ("make", "n_kinds", "target"),
    [
        (classifier, 3, lambda kinds: kinds),
        (classifier, 3, lambda kinds: np.c_[kinds == 1, kinds == 2]),
        (classifier, 2, lambda kinds: 1 - kinds),
        (regressor, 2, lambda kinds: 100 - 5.0 * kinds),
    ],
    ids=["classes", "labels", "first class", "lowered value"],
)
@pytest.mark.slow
def test_any_target_can_hang_on_rare_elements(make, n_kinds, target):
    kinds = np.arange(60 * n_kinds) % n_kinds
    fitted = make(**QUICK).fit(bags(kinds), target(kinds))
    assert fitted.score(bags(kinds, 1), target(kinds)) > 0.85


@pytest.mark.slow
def test_a_rare_pair_of_values_is_found_in_the_second_table():
    rng, n = np.random.default_rng(0), 200 * 80
    key, y = np.arange(n) // 80, np.arange(200) % 2
    logs = pd.DataFrame(
        {"key": key, "user": rng.choice(list("abcdefgh"), n), "size": rng.normal(size=n)}
    )
    logs.loc[logs["user"] == "a", "size"] = logs["size"].abs() - 0.8
    logs.loc[(np.arange(n) % 80 == 0) & (y[key] == 1), ["user", "size"]] = ["a", -1.8]
    X = group_sets({"hosts": pd.DataFrame({"key": range(200), "age": 1.0}), "logs": logs}, "key")
    assert classifier(**QUICK).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.9


@pytest.mark.slow
def test_the_path_is_dropped_where_it_does_not_help():
    fitted = classifier(**QUICK).fit(bags(0 * KINDS), KINDS)
    assert fitted.path_weights_["rare elements"] == 0 and "rare" not in fitted.net_.module_.paths


@pytest.mark.parametrize("is_planted", [False, True])
@pytest.mark.slow
def test_with_enough_sets_a_useless_path_is_given_up_halfway(is_planted, monkeypatch):
    monkeypatch.setattr(rare_fit, "_MIN_SETS_TO_GIVE_UP", 100)
    fit, found = rare.fit_detectors, []
    monkeypatch.setattr(rare, "fit_detectors", lambda *a: found.append(fit(*a)) or found[0])
    classifier(**QUICK).fit(bags(KINDS * is_planted), KINDS)
    assert (found[0] is not None) == is_planted


@pytest.mark.parametrize("limits", [WHOLE, Limits(4, 50, 50, 50, 0, False)])
@pytest.mark.parametrize("with_gradients", [False, True])
def test_padding_chunks_and_rescoring_equal_a_plain_loop(model, limits, with_gradients):
    path = copy.deepcopy(model.net_.module_.paths["rare"]).double()
    X = read_sets([np.tile(elements, 8) for elements in sets_of_sizes([1, 9, 70, 200])])
    source = source_of(model, X, limits, np.float64)
    with torch.set_grad_enabled(with_gradients):
        found = path.member_outputs(source.batch(np.arange(4)))
    numbers = source.tables[0].numbers[:-1]  # without the null row
    for row, elements in enumerate(numbers.split(X.sizes.tolist())):
        for member in range(len(path.weight)):
            h = elements @ path.weight[member] + path.bias[member]
            scores = h[:, :1] + h[:, 1:].relu() @ path.readout[member]
            pooled = scores.sort(0, descending=True).values[:64].exp().mean(0).log()
            torch.testing.assert_close(
                found[member, row], pooled @ path.mix[member] + path.offset[member, 0]
            )


def test_each_of_many_elements_that_would_suffice_gets_credit(model):
    """Removing one of them changes next to nothing, so only the path itself can tell."""
    (elements,) = bags([1], 1)
    elements[:30] = elements[0]
    (effects,) = Probe(model).element_effects(model._read([elements]))
    assert effects[:30].min() > 10 * np.abs(np.median(effects[30:])) + 0.1


def test_the_typical_score_is_the_median_of_the_real_elements():
    scores = torch.randn(2, 5, 6, 3, generator=torch.Generator().manual_seed(0))
    is_real = (torch.arange(6) <= torch.arange(5)[:, None])[..., None]
    expected = scores.where(is_real, torch.nan).nanmedian(2, keepdim=True).values
    assert rare._median_of_finite(scores.where(is_real, -torch.inf)).equal(expected)


def test_path_weights_say_what_predicts_and_idle_attention_warns():
    X, y = two_classes()
    alone = {"networks": 1, "kernel": 0, "rare elements": 0, "items": 0}
    assert (
        encoder().fit(X, y).path_weights_ == classifier().partial_fit(X, y).path_weights_ == alone
    )
    untrained = regressor(max_epochs=0, random_state=1).fit(X, y)
    assert untrained.path_weights_["kernel"] > 0.8
    idle = classifier(max_epochs=10).fit(X, y)
    idle.set_params(warm_start=True, max_epochs=0, allow="warm_start").fit(X, 1 - y)
    assert idle.path_weights_["networks"] == 0
    with pytest.warns(UserWarning, match="networks play no part"):
        attention_weights(idle, X)
