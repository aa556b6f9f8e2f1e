"""What the networks learn with no other path. `make test-untrained` sees each test fail."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score

from sksets import datasets
from tests import problems
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes

pytestmark = pytest.mark.networks_learn


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-1.0, 7.0]),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
        pd.Categorical(["b", "a"]),
        pd.array([3, 4], dtype="Int64"),
    ],
)
@pytest.mark.slow
def test_labels_of_any_type_come_back(labels):
    X, y = two_classes()
    assert (classifier(max_epochs=15).fit(X, labels[y]).predict(X) == labels[y]).mean() > 0.9


def test_several_labels_are_learned_and_the_outputs_agree():
    X = sets_of_sizes([4] * 200)
    y = np.array([elements.mean(0) > 0 for elements in X])
    model = classifier(max_epochs=10).fit(X, y)
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (200, 3) and (model.predict(X) == y).mean() > 0.9
    np.testing.assert_allclose(1 / (1 + np.exp(-model.decision_function(X))), probabilities)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "quantile"])
@pytest.mark.slow
def test_every_loss_learns_outputs_of_any_scale(loss):
    X, unit, scales = problems.outputs_of_any_scale()
    model = regressor(loss=loss, max_epochs=20).fit(X[:250], (unit * scales)[:250])
    assert r2_score(unit[250:], model.predict(X[250:]) / scales) > 0.85


@pytest.mark.slow
def test_the_quantile_loss_covers_its_share():
    X = sets_of_sizes([2] * 6000)
    y = np.array([s[:, 0].sum() for s in X]) + np.random.default_rng(1).normal(size=6000)
    # Eight members hold out every set. With fewer, the coverage is a noisier estimate.
    model = regressor(loss="quantile", quantile=0.9, n_estimators=8, max_epochs=6)
    model.fit(X[:1000], y[:1000])
    predicted = model.predict(X[1000:])
    assert 0.85 < np.mean(y[1000:] <= predicted) < 0.95
    # A constant would cover its share too. The true quantile is the sum plus 1.28.
    assert r2_score([s[:, 0].sum() + 1.28 for s in X[1000:]], predicted) > 0.9


@pytest.mark.parametrize(
    "params", [{}, {"architecture": "paper", "block": "isab", "num_blocks": 4, "ln": True}]
)
@pytest.mark.slow
def test_the_largest_element_is_learned(params):
    X, y = datasets.make_max_regression(2300, random_state=0)
    model = regressor(n_estimators=1, dim_hidden=32, max_epochs=10, **params)
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("block", ["sab", "isab"])
def test_attention_relates_the_elements_to_each_other(block):
    """The value of the element nearest to a marked one, which no pooling of lone elements gives."""
    rng = np.random.default_rng(0)
    angles = (rng.random((3000, 1)) + np.arange(6) / 6) * 2 * np.pi
    values = rng.normal(size=(3000, 6))
    X = np.stack([np.cos(angles), np.sin(angles), values, np.zeros((3000, 6))], 2)
    marked = X[:, :1] * [1, 1, 0, 0] + [0, 0, 0, 1]
    X, y = np.concatenate([X, marked], 1).astype(np.float32), values[:, 0]
    model = regressor(block=block, dim_hidden=32, n_estimators=1, max_epochs=6)
    assert model.fit(X[:2700], y[:2700]).score(X[2700:], y[2700:]) > 0.95


@pytest.mark.slow
def test_identical_rows_are_counted_even_when_sets_are_sampled():
    y = np.random.default_rng(0).integers(1, 41, 1000)
    X = [np.ones((size, 1)) for size in y]
    assert regressor(max_set_size=3, max_epochs=15).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("problem", problems.COLUMNS)
@pytest.mark.slow
def test_columns_are_used_as_they_come(problem):
    X, y = problem(np.random.default_rng(0), 800)
    model = classifier(max_epochs=15, lr=0.01).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) >= 0.95


@pytest.mark.slow
def test_training_without_labels_improves_the_embedding():
    X, y = datasets.load_digit_points()

    def accuracy(epochs):
        model = encoder(n_components=16, dim_hidden=32, n_estimators=1, max_epochs=epochs, lr=0.01)
        vectors = model.fit(X[:1000]).transform(X)
        regression = LogisticRegression(max_iter=2000).fit(vectors[:1000], y[:1000])
        return regression.score(vectors[1000:], y[1000:])

    assert accuracy(12) > accuracy(0) + 0.05
