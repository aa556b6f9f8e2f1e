import pickle
import signal

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    cross_val_predict,
    cross_validate,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from skorch.callbacks import Callback

from sksets import (
    ElementClassifier,
    ElementRegressor,
    SetArray,
    SetTransformerClassifier,
    SetTransformerEncoder,
    SetTransformerRegressor,
    SetTransformerSurvival,
)
from sksets.preprocessing import ElementWise
from tests.small import MAKERS, classifier, encoder, two_classes

pytestmark = pytest.mark.slow

DEFAULTS = [SetTransformerClassifier(), SetTransformerRegressor(), SetTransformerEncoder()]
DEFAULTS += [SetTransformerSurvival(), ElementClassifier(), ElementRegressor()]
# `benchmarks/promises.py` checks and times them all with their defaults.
CHECKED = [
    DEFAULTS[0],
    *(clone(model).set_params(n_estimators=1, max_epochs=4) for model in DEFAULTS[1:]),
]
CONTAINERS = pytest.mark.parametrize("container", [list, SetArray])


@pytest.mark.filterwarnings("ignore:X is a list of equally long lists")
@estimator_checks.parametrize_with_checks(CHECKED)
def test_the_estimators_pass_the_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", DEFAULTS)
def test_no_tag_skips_a_check(estimator):
    tags = get_tags(estimator)
    assert tags.input_tags.two_d_array
    assert not (tags._skip_test or tags.no_validation or tags.non_deterministic)
    assert not any(getattr(t, "poor_score", 0) for t in (tags.classifier_tags, tags.regressor_tags))


@pytest.mark.parametrize("name", MAKERS)
def test_feature_names_and_parameters_are_checked(name):
    model = MAKERS[name]()
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)
    estimator_checks.check_param_validation(type(model).__name__, model)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_encoder_names_its_output(check):
    check("SetTransformerEncoder", encoder())


@CONTAINERS
def test_encoder_gives_a_frame_for_ragged_input(container):
    X, y = two_classes(30)
    frame = encoder().set_output(transform="pandas").fit_transform(container(X), y)
    assert list(frame) == [f"settransformerencoder{j}" for j in range(4)]
    assert frame.index.tolist() == list(range(30))


@CONTAINERS
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(ElementWise(StandardScaler()), classifier(max_epochs=15)),
        make_pipeline(encoder(max_epochs=15), LogisticRegression()),
        GridSearchCV(classifier(max_epochs=15), {"num_inds": [2, 4]}, cv=2, n_jobs=2),
        CalibratedClassifierCV(classifier(max_epochs=15), cv=2),
    ],
    ids=["pipeline", "encoder", "grid", "calibrated"],
)
def test_ragged_input_works_in_meta_estimators(model, container):
    X, y = two_classes()
    X, X_new, y, y_new = train_test_split(container(X), y, random_state=0)
    fitted = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    assert fitted.score(X_new, y_new) >= 0.85


@CONTAINERS
def test_cross_val_predict_keeps_the_order(container):
    X, y = two_classes()
    assert (cross_val_predict(classifier(max_epochs=15), container(X), y, cv=2) == y).mean() > 0.9


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: HalvingGridSearchCV(m, {"num_seeds": [1, 2]}, cv=2, random_state=0),
        lambda m: VotingClassifier([("a", m), ("b", clone(m))], voting="soft"),
        lambda m: StackingClassifier([("a", m)], cv=2),
        lambda m: BaggingClassifier(m, n_estimators=2, random_state=0),
    ],
    ids=["halving", "voting", "stacking", "bagging"],
)
def test_a_set_array_works_in_ensembles(wrap):
    (X, y), (X_new, y_new) = two_classes(), two_classes(seed=1)
    assert wrap(classifier(max_epochs=15)).fit(SetArray(X), y).score(SetArray(X_new), y_new) > 0.85


def test_metadata_routing_delivers_weights_and_validation_sets():
    (X, y), (X_val, y_val) = two_classes(), two_classes(10, seed=1)
    weights, train = np.arange(1.0, 81), np.arange(60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = classifier().set_fit_request(sample_weight=True, X_val=True, y_val=True)
        routed = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            y,
            cv=[(train, np.arange(60, 80))],
            params={"sample_weight": weights, "X_val": X_val, "y_val": y_val},
            return_estimator=True,
        )["estimator"][0]
    direct = classifier().fit(X[:60], y[:60], weights[:60], X_val=X_val, y_val=y_val)
    np.testing.assert_array_equal(routed.predict_proba(X), direct.predict_proba(X))


class PressCtrlC(Callback):
    def on_epoch_end(self, net, **kwargs):
        signal.default_int_handler(signal.SIGINT, None)


def test_ctrl_c_stops_a_grid_search():
    search = GridSearchCV(classifier(callbacks=[PressCtrlC()]), {"num_inds": [2, 4]}, cv=2)
    with pytest.raises(KeyboardInterrupt):
        search.fit(*two_classes())
