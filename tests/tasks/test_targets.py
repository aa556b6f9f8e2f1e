"""What the estimators make of each kind of target, whichever path then learns it."""

import numpy as np
import pytest

from sksets._tasks.targets import ClassTarget, Target
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes


def test_a_target_goes_by_its_type_and_not_by_its_shape():
    classes, values = ClassTarget(np.array([2, 0, 2]), 5), Target(np.array([[2.0], [0], [2]]))
    assert (classes.n_outputs, classes.take(slice(1)).n_outputs, values.n_outputs) == (5, 5, 1)
    assert classes.scores().tolist() == [[0, 1], [1, 0], [0, 1]]
    assert values.scores().tolist() == [[2.5], [1], [2.5]]
    assert Target(np.array([[1, 1], [0, 1]])).strata.tolist() == [2, 1]


def test_a_group_is_indispensable_if_it_alone_has_a_class():
    groups, y = np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 0, 0, 2, 2])
    assert ClassTarget(y, 3).indispensable(groups).tolist() == [0]
    assert Target(y[:, None]).indispensable(groups).tolist() == []


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(("class_weight", "rate"), [(None, 0.2), ("balanced", 0.5), ({1: 16}, 0.8)])
@pytest.mark.slow
def test_noise_gives_the_weighted_class_rate(class_weight, rate, multilabel):
    X, y = sets_of_sizes([3] * 1400), np.arange(1200) % 5 == 0
    y = np.c_[y[::-1], y] if multilabel else y
    model = classifier(class_weight=class_weight, max_epochs=4).fit(X[:1200], y)
    assert np.abs(model.predict_proba(X[1200:])[:, 1] - rate).mean() < 0.08


def test_a_constant_target_is_predicted_and_a_negative_rate_refused():
    X, _ = two_classes()
    np.testing.assert_allclose(regressor().fit(X, np.full(80, 1e-6)).predict(X), 1e-6)
    with pytest.raises(ValueError, match="non-negative"):
        regressor(loss="poisson").fit(X, np.full(80, -1))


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
