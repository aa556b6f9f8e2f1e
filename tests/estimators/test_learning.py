import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score

from sksets import datasets, group_sets
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes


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


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(("class_weight", "rate"), [(None, 0.2), ("balanced", 0.5), ({1: 16}, 0.8)])
def test_noise_gives_the_weighted_class_rate(class_weight, rate, multilabel):
    X, y = sets_of_sizes([3] * 1400), np.arange(1200) % 5 == 0
    y = np.c_[y[::-1], y] if multilabel else y
    model = classifier(class_weight=class_weight, max_epochs=4).fit(X[:1200], y)
    assert np.abs(model.predict_proba(X[1200:])[:, 1] - rate).mean() < 0.08


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "quantile"])
def test_every_loss_learns_outputs_of_any_scale(loss):
    X = sets_of_sizes([3] * 300)
    unit = np.exp([elements.mean(0)[:2] for elements in X], dtype=float)
    scales = np.array([1e-100, 1e200])
    model = regressor(loss=loss, max_epochs=20).fit(X[:250], (unit * scales)[:250])
    assert r2_score(unit[250:], model.predict(X[250:]) / scales) > 0.85


def test_the_quantile_loss_covers_its_share():
    X = sets_of_sizes([2] * 6000)
    y = np.array([s[:, 0].sum() for s in X]) + np.random.default_rng(1).normal(size=6000)
    # Eight members hold out every set. With fewer, the coverage is a noisier estimate.
    model = regressor(loss="quantile", quantile=0.9, n_estimators=8).fit(X[:1000], y[:1000])
    assert 0.85 < np.mean(y[1000:] <= model.predict(X[1000:])) < 0.95


def test_a_constant_target_is_predicted_and_a_negative_rate_refused():
    X, _ = two_classes()
    np.testing.assert_allclose(regressor().fit(X, np.full(80, 1e-6)).predict(X), 1e-6)
    with pytest.raises(ValueError, match="non-negative"):
        regressor(loss="poisson").fit(X, np.full(80, -1))


@pytest.mark.parametrize(
    "params", [{}, {"architecture": "paper", "block": "isab", "num_blocks": 4, "ln": True}]
)
def test_the_largest_element_is_learned(params):
    X, y = datasets.make_max_regression(2300, random_state=0)
    model = regressor(n_estimators=1, dim_hidden=32, max_epochs=10, **params)
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


def test_identical_rows_are_counted_even_when_sets_are_sampled():
    y = np.random.default_rng(0).integers(1, 41, 1000)
    X = [np.ones((size, 1)) for size in y]
    assert regressor(max_set_size=3, max_epochs=15).fit(X, y).score(X, y) > 0.99


def _keyed(n_sets, size, **columns):
    return pd.DataFrame({"key": np.arange(n_sets).repeat(size), **columns})


def _flag_xor_rare_element(rng, n):
    flag, present = rng.random((2, n)) < 0.5
    items = rng.choice(list("abcdefgh"), (n, 5))
    items[present, 0] = "z"
    sets = pd.DataFrame({"key": range(n), "flag": flag})
    return group_sets(_keyed(n, 5, item=items.ravel()), "key", sets=sets), flag ^ present


def _any_value_missing(rng, n):
    X, y = rng.normal(size=(n, 5, 2)), rng.random(n) < 0.5
    X[y, 0, rng.integers(2, size=y.sum())] = np.nan
    return X, y


def _short_span_of_dates(rng, n):
    y = rng.random(n) < 0.5
    days = rng.integers(9000, size=(n, 1)) + np.where(y, 1, 5)[:, None] * np.arange(3)
    return group_sets(_keyed(n, 3, day=pd.to_datetime(days.ravel(), unit="D")), "key"), y


def _value_within_its_category(rng, n):
    z = rng.normal(size=(n, 2))
    table = _keyed(n, 2, name=["acidity", "count"] * n, value=([7, 1e6] + z * [1e-3, 1e5]).ravel())
    return group_sets(table, "key"), z[:, 0] > 0


def _low_end_of_a_skewed_column(rng, n):
    z = rng.normal(size=(n, 2, 1))
    return np.exp(8 * z), z.min((1, 2)) < -0.6


@pytest.mark.parametrize(
    "problem",
    [
        _flag_xor_rare_element,
        _any_value_missing,
        _short_span_of_dates,
        _value_within_its_category,
        _low_end_of_a_skewed_column,
    ],
)
def test_columns_are_used_as_they_come(problem):
    X, y = problem(np.random.default_rng(0), 800)
    model = classifier(max_epochs=15, lr=0.01).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) >= 0.95


def test_training_without_labels_improves_the_embedding():
    X, y = datasets.load_digit_points()

    def accuracy(epochs):
        model = encoder(n_components=16, dim_hidden=32, n_estimators=1, max_epochs=epochs, lr=0.01)
        vectors = model.fit(X[:1000]).transform(X)
        regression = LogisticRegression(max_iter=2000).fit(vectors[:1000], y[:1000])
        return regression.score(vectors[1000:], y[1000:])

    assert accuracy(12) > accuracy(0) + 0.05


@pytest.mark.parametrize(
    ("target_type", "y", "expected"),
    [
        ("auto", None, "none"),
        ("auto", list("ab" * 20), "classes"),
        ("auto", np.eye(2)[[0, 1] * 20], "classes"),
        ("auto", np.arange(40), "values"),
        ("auto", np.arange(40) % 2 + 0.5, "values"),
        ("values", np.arange(40) % 2, "values"),
        ("classes", np.arange(40), "classes"),
        ("none", np.arange(40), "none"),
    ],
)
def test_the_encoder_reads_its_target(target_type, y, expected):
    X, _ = two_classes(40)
    model = encoder(target_type=target_type).fit(X, y)
    assert model.target_type_ == expected
    assert np.array_equal(model.transform(X), encoder().fit_transform(X)) == (expected == "none")


def test_one_relevant_column_among_many_is_found_from_few_sets():
    X = np.random.default_rng(0).normal(size=(300, 10, 200)).astype(np.float32)
    y = np.arange(300) % 2
    X[y == 1, 0, 7] += 6
    assert classifier().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9
