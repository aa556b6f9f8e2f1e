"""The tools around scikit-learn. The manual's page on pipelines runs their recipes too."""

import numpy as np
import optuna
import pytest
import sklearn
import skops.io
from mapie.regression import SplitConformalRegressor
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sksets import SetArray, datasets
from sksets.preprocessing import ElementWise, SetStatistics
from tests.histories.tables import group, shop
from tests.small import MAKERS, classifier, output, regressor, two_classes
from tests.test_docs import BLOCK, ROOT

pytestmark = pytest.mark.slow


def recipe(name):
    """A class from the manual, without the lines that use it."""
    blocks = BLOCK.findall((ROOT / "docs" / "pipelines.md").read_text("utf-8"))
    (block,) = (block for block in blocks if f"class {name}(" in block)
    found = {}
    exec("\n".join(block.split("\n\n\n")[:2]), found)
    return found[name]


@pytest.mark.parametrize("hold", [list, SetArray])
def test_mapie_calibrates_with_the_manuals_wrapper(hold):
    X, y = two_classes(500)
    X, y = hold(X), y + np.random.default_rng(0).normal(size=500)
    model = regressor().fit(X[:100], y[:100])
    with pytest.raises(UserWarning, match="MAPIE.*page on pipelines"):
        SplitConformalRegressor(model).conformalize(X[100:300], y[100:300])
    conformal = SplitConformalRegressor(recipe("Unprobed")(model), confidence_level=0.8)
    values, ends = conformal.conformalize(X[100:300], y[100:300]).predict_interval(X[300:])
    np.testing.assert_array_equal(values, model.predict(X[300:]))
    errors = np.abs(y[100:300] - model.predict(X[100:300]))
    np.testing.assert_allclose(ends[:, 1, 0] - values, np.quantile(errors, 0.8), rtol=0.05)


def test_optuna_prunes_with_the_manuals_callback():
    study = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(upper=0, n_warmup_steps=2))
    study.optimize(
        lambda trial: classifier(callbacks=[recipe("Prune")(trial)]).fit(*two_classes()).n_iter_, 1
    )
    (trial,) = study.trials
    assert trial.state.name == "PRUNED" and list(trial.intermediate_values) == [1, 2]


@pytest.mark.parametrize("make", [*MAKERS.values(), SetStatistics], ids=[*MAKERS, "statistics"])
def test_skops_stores_a_whole_pipeline(make):
    X, y = datasets.make_orders(60, random_state=0)
    columns = make_column_transformer(
        (StandardScaler(), ["amount"]), (OneHotEncoder(), ["category"])
    )
    pipeline = make_pipeline(ElementWise(columns), make()).fit(X, y)
    stored = skops.io.dumps(pipeline)
    restored = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    np.testing.assert_array_equal(output(restored, X), output(pipeline, X))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("call", [permutation_importance, partial_dependence])
@pytest.mark.parametrize("form", ["orders", "numbers", "histories"])
def test_scikit_learns_inspection_names_ours(call, form):
    if (
        call is partial_dependence
        and form != "histories"
        and sklearn.__version__.startswith("1.6.")
    ):
        pytest.skip("this version fails in numpy, before it asks the sets for anything")
    X, y = {
        "orders": lambda: datasets.make_orders(40, random_state=0),
        "numbers": lambda: (SetArray(two_classes(40)[0]), two_classes(40)[1]),
        "histories": lambda: group(*shop()),
    }[form]()
    model = classifier(max_epochs=1).fit(X, y)
    with pytest.raises((ValueError, AttributeError), match="sksets.inspection.feature_importance"):
        call(model, X, y if call is permutation_importance else [0])
