"""A refusal names `allow`, so each function that reads X takes it."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sksets import DataError, plot
from sksets._data import CHECKS, fingerprints, read_sets, refuse
from sksets._estimators import fitted
from sksets.inspection import attention_weights, element_importance, explain, feature_importance
from tests.small import survival, two_classes

FIRST, SECOND = CHECKS[:2]
X, EVENTS = two_classes(12)
Y = np.column_stack([EVENTS, 1 + np.arange(12)])


@pytest.fixture(scope="module")
def model():
    return survival(n_estimators=1, max_epochs=1, early_stopping=False, allow=FIRST).fit(X, Y)


def check_at_predict(monkeypatch, check):
    read = fitted.read_for_predict

    def checked(sets, *arguments, **options):
        check(read_sets(sets))
        return read(sets, *arguments, **options)

    monkeypatch.setattr(fitted, "read_for_predict", checked)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, **allow: explain(model, X[:1], **allow),
        lambda model, **allow: element_importance(model, X[:1], **allow),
        lambda model, **allow: attention_weights(model, X[:1], **allow),
        lambda model, **allow: feature_importance(model, X, Y, n_repeats=1, **allow),
        lambda model, **allow: plot.survival_curves(model, X, **allow),
    ],
)
def test_allow_adds_to_the_estimators_own_and_leaves_it_as_it_is(model, call, monkeypatch):
    check_at_predict(monkeypatch, lambda sets: [refuse(name, "Odd.") for name in (FIRST, SECOND)])
    wrapped = make_pipeline(FrozenEstimator(model))
    call(wrapped, allow=SECOND)
    with pytest.raises(DataError, match=f"allow='{SECOND}'"):
        call(wrapped)
    with pytest.raises(ValueError, match="which is no check"):
        call(wrapped, allow="nothing")


def test_sets_that_inspection_alters_are_never_refused(model, monkeypatch):
    expected = feature_importance(model, X, Y, n_repeats=1, random_state=0)
    given = fingerprints(read_sets(X))
    check_at_predict(
        monkeypatch, lambda sets: np.isin(fingerprints(sets), given).all() or refuse(SECOND, "Odd.")
    )
    assert feature_importance(model, X, Y, n_repeats=1, random_state=0).equals(expected)
    assert len(explain(model, X[:1])) == len(element_importance(model, X[:1])) == 1
