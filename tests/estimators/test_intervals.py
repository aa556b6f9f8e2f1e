import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksets
from sksets._predicting import Noise
from sksets._training.noise_fit import has_trend
from tests.refusals import refused_unless_allowed
from tests.small import regressor, sets_of_sizes, two_classes


def problem(n_sets, seed):
    """Sets with a positive second column are ten times as noisy."""
    rng = np.random.default_rng(seed)
    X = sets_of_sizes(rng.integers(2, 7, n_sets), seed)
    signal, is_noisy = np.array([s.mean(0) for s in X]).T[:2]
    return X, signal + np.where(is_noisy > 0, 1.0, 0.1) * rng.normal(size=n_sets), is_noisy > 0


def covered(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


@pytest.fixture(scope="module")
def model():
    return regressor(n_estimators=8).fit(*problem(1500, 0)[:2])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.slow
def test_intervals_cover_their_share_and_widen_with_the_noise(model, coverage):
    X, y, is_noisy = problem(3000, 1)
    ends = model.predict_interval(X, coverage)
    assert ends.shape == (3000, 2)
    assert covered(ends, y).mean() == pytest.approx(coverage, abs=0.03)
    widths = ends[:, 1] - ends[:, 0]
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()


@pytest.mark.slow
def test_intervals_are_stored(model, tmp_path):
    X = problem(20, 1)[0]
    sksets.save(model, tmp_path / "model")
    for loaded in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize(
    "params",
    [{"loss": "poisson"}, {"loss": "quantile", "quantile": 0.8}, {"architecture": "paper"}],
    ids=str,
)
@pytest.mark.slow
def test_any_loss_covers_several_outputs_of_any_scale_from_validation_sets(params):
    X = sets_of_sizes([3] * 2600)
    y = np.random.default_rng(1).gamma(2, np.exp([s.mean(0)[:2] for s in X])) * [1e-50, 1e50]
    model = regressor(**params).fit(X[:600], y[:600], X_val=X[600:1600], y_val=y[600:1600])
    ends = model.predict_interval(X[1600:])
    assert ends.shape == (1000, 2, 2)
    np.testing.assert_allclose(covered(ends, y[1600:]).mean(0), 0.9, atol=0.035)
    assert params.get("loss") != "poisson" or ends.min() >= 0


def test_the_range_takes_the_conformal_ranks_and_the_weights():
    errors = np.arange(1.0, 40)[:, None]
    assert Noise(None, None, errors, np.ones(39)).error_range(0.9).tolist() == [[2, 38]]
    heavy = np.r_[np.ones(38), 38]
    assert Noise(None, None, errors, heavy).error_range(0.9).tolist() == [[2, 39]]


def test_a_model_with_no_held_out_errors_names_the_way_out():
    X, y = two_classes()
    fixtures = Path(__file__).parents[1] / "fixtures" / "models_v1"
    for model, sets in (
        (regressor(early_stopping=False).fit(X, y), X),
        (regressor().fit(X, y).partial_fit(X, y), X),
        (sksets.load(fixtures / "rates.sksets"), sksets.SetArray.load(fixtures / "sets")),
    ):
        with pytest.raises(ValueError, match="no held-out errors.*early_stopping=True"):
            model.predict_interval(sets)


def test_an_impossible_coverage_is_named():
    X, y = two_classes()
    model = regressor().fit(X, y)
    ends = refused_unless_allowed(
        "coverage",
        "held out 20 sets, too few for coverage=0.99",
        lambda allow: model.set_params(allow=allow).predict_interval(X, 0.99),
    )
    assert (ends[:, 0] < ends[:, 1]).all()
    with pytest.raises(ValueError, match="coverage is 90"):
        model.predict_interval(X, 90)


def test_a_target_that_falls_from_cutoff_to_cutoff_has_no_intervals():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": range(60), "day": 0, "area": rng.random(60)})
    sets = pd.DataFrame({"shop": np.tile(range(60), 4), "now": np.arange(1, 5).repeat(60)})
    X = sksets.group_sets(rows, "shop", sets=sets, time="day", cutoff="now")
    model = regressor(max_epochs=1).fit(X, rng.normal(-3 * sets["now"]))
    model = pickle.loads(pickle.dumps(model))
    ends = refused_unless_allowed(
        "trend", "trend", lambda allow: model.set_params(allow=allow).predict_interval(X)
    )
    assert ends.shape == (240, 2)


def test_a_trend_counts_only_where_it_would_cost_coverage():
    periods = np.arange(6).repeat(300)
    noise, steps = np.random.default_rng(0).normal(size=(1800, 1)), periods[:, None]
    assert not has_trend(noise, periods, noise, periods)
    assert not has_trend(noise + 0.1 * steps, periods, noise + 0.1 * steps, periods)
    assert has_trend(noise + 0.3 * steps, periods, noise + 0.3 * steps, periods)
    assert has_trend(noise * 1.3**steps, periods, noise * 1.3**steps, periods)
    assert has_trend(noise + steps, periods, noise, periods)  # which the model learned by heart
    assert has_trend(noise + steps, periods, noise[-300:], None)  # X_val is the last cutoff


def test_the_stored_errors_give_no_target_away():
    y = np.random.default_rng(0).normal(size=80)
    model = regressor(max_epochs=1).fit(sets_of_sizes([2] * 80), y, sample_weight=1 + y**2)
    for values in (model._noise.errors, model._noise.weights):
        assert len(np.unique(values)) > 10
        np.testing.assert_array_equal(values, values.astype(np.float16))


def spends(n_sets=300):
    """A target that is zero for most sets, beside one that has either sign."""
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(size, 2)) for size in rng.integers(2, 6, n_sets)]
    means = np.array([one.mean(0) for one in X])
    return X, np.column_stack([np.maximum(means[:, 0] - 0.3, 0), means[:, 1]])


def test_a_target_that_is_never_negative_is_never_predicted_so(tmp_path):
    X, y = spends()
    sksets.save(regressor().fit(X, y), tmp_path / "model")
    model = sksets.load(tmp_path / "model")
    for found in (model.predict(X), model.predict_interval(X)[..., 0]):
        assert found[:, 0].min() == 0 > found[:, 1].min()


def test_a_negative_target_in_later_training_lifts_that_bound():
    X, y = spends()
    model = regressor(warm_start=True, allow="warm_start").fit(X, y[:, 0]).fit(X, y[:, 0] - 0.1)
    assert model.predict(X).min() < 0
