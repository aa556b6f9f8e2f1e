"""Every estimator, with each of its architectures, on each kind of data that it takes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import sksets
from sksets import group_sets
from tests.small import SMALL, joined_output

N_SETS = 64
SETTINGS = SMALL | {"dim_hidden": 8, "num_blocks": 1, "lr": 0.03, "validation_fraction": 0.25}

# Each estimator's target, from scores of about unit scale.
OF_SETS = {
    "SetTransformerClassifier": lambda scores: scores > 0,
    "SetTransformerRegressor": lambda scores: scores,
    "SetTransformerEncoder": lambda scores: None,
    "SetTransformerSurvival": lambda scores: np.column_stack([scores > -1, np.exp(-scores)]),
}
OF_ELEMENTS = {
    "ElementClassifier": lambda scores: scores > 0,
    "ElementRegressor": lambda scores: scores,
}


def tables():
    """Orders, the sets with a product each, and a score per set that its amounts give away."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=N_SETS)
    keys = np.arange(N_SETS).repeat(rng.integers(2, 6, N_SETS))
    orders = pd.DataFrame({"key": keys, "at": rng.random(len(keys))})
    orders["amount"] = scores[keys] + 0.1 * rng.normal(size=len(keys))
    orders["product"] = rng.choice(["tea", "jam", "oil"], len(keys))
    sets = pd.DataFrame({"key": range(N_SETS), "product": rng.choice(["tea", "jam"], N_SETS)})
    return orders, sets, scores


ORDERS, SETS, SCORES = tables()
KEYS = SETS[["key"]]


def plain():
    return group_sets(ORDERS, "key"), SCORES


def groups():
    return group_sets(ORDERS, "key", sets=KEYS.assign(town=KEYS // 2), groups="town"), SCORES


def histories():
    """Two cutoffs for each of half the keys."""
    sets = KEYS[: N_SETS // 2].merge(pd.DataFrame({"cutoff": [0.8, 1.0]}), how="cross")
    return group_sets(ORDERS, "key", sets=sets, time="at", cutoff="cutoff"), SCORES[sets["key"]]


def candidates():
    """Two for each of half the keys."""
    sets = KEYS[: N_SETS // 2].merge(pd.DataFrame({"product": ["tea", "jam"]}), how="cross")
    X = group_sets({"orders": ORDERS}, "key", sets=sets, time="at", cutoff=1)
    return X, SCORES[sets["key"]]


def candidates_with_no_time():
    return group_sets({"orders": ORDERS}, "key", sets=SETS), SCORES


def slow(*makers):
    return [pytest.param(maker, marks=pytest.mark.slow) for maker in makers]


def check_round_trip(model, X, path):
    sksets.save(model, path)
    expected, found = joined_output(model, X), joined_output(sksets.load(path, "cpu"), X)
    assert expected.std(0).max() > 1e-3  # a constant would equal any other model of that constant
    np.testing.assert_array_equal(found, expected)


def test_no_estimator_is_left_out():
    public = {name: getattr(sksets, name) for name in sksets.__all__}
    classes = {name: own for name, own in public.items() if isinstance(own, type)}
    estimators = {name for name, own in classes.items() if issubclass(own, BaseEstimator)}
    assert estimators == {*OF_SETS, *OF_ELEMENTS}


@pytest.mark.parametrize(
    "data", [plain, *slow(groups, histories, candidates, candidates_with_no_time)]
)
@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize("name", OF_SETS)
def test_a_model_of_sets_fits_and_predicts_the_same_when_loaded(name, architecture, data, tmp_path):
    X, scores = data()
    model = getattr(sksets, name)(architecture=architecture, batch_size=16, **SETTINGS)
    check_round_trip(model.fit(X, OF_SETS[name](scores)), X, tmp_path / "model")


@pytest.mark.parametrize("data", [plain, *slow(groups)])
@pytest.mark.parametrize("coordinates", [None, ["at"]], ids=["no distances", "distances"])
@pytest.mark.parametrize("name", OF_ELEMENTS)
def test_a_model_of_elements_fits_and_predicts_the_same_when_loaded(
    name, coordinates, data, tmp_path
):
    X, scores = data()
    y = [
        OF_ELEMENTS[name](np.full(size, score)) for size, score in zip(X.sizes, scores, strict=True)
    ]
    model = getattr(sksets, name)(coordinates=coordinates, **SETTINGS)
    check_round_trip(model.fit(X, y), X, tmp_path / "model")
