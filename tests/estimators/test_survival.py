"""Times to an event. scikit-survival's own metrics and curves are the reference."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sksurv.metrics import as_integrated_brier_score_scorer, integrated_brier_score
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from sksets import SetArray, SetTransformerSurvival, group_sets, inspection, plot, serving
from sksets._data import allowing, read_outcomes
from sksets.model_selection import CutoffSplit
from tests.histories.sales import cut, labels, sales
from tests.problems import lives
from tests.refusals import refused_unless_allowed
from tests.small import sets_of_sizes, survival

TIMES = np.linspace(0.05, 0.95, 10)


def structured(y):
    return Surv.from_arrays(y[:, 0] > 0, y[:, 1])


@pytest.fixture(scope="module")
def model():
    return survival().fit(*lives(300)[:2])


@pytest.mark.slow
@pytest.mark.parametrize("crossing", [False, True])
def test_curves_are_near_the_truth_under_heavy_censoring(crossing):
    (X, y, _), (new, y_new, truth) = lives(2000, crossing=crossing), lives(500, 1, crossing)
    assert 0.65 < 1 - y[:, 0].mean() < 0.75
    curves = SetTransformerSurvival(random_state=0).fit(X, y).predict_survival(new, TIMES)
    assert np.abs(curves - truth(TIMES)).mean() < 0.05
    found, best = (
        integrated_brier_score(structured(y), structured(y_new), own, TIMES)
        for own in (curves, truth(TIMES))
    )
    assert found < best + 0.005
    if crossing:
        is_early = np.array([one[:, 0].mean() > 0 for one in new])
        gaps = curves[is_early].mean(0) - curves[~is_early].mean(0)
        assert gaps[1] < -0.05 and gaps[-1] > 0.05


@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_networks_learn_a_risk():
    (X, y, _), (new, y_new, _) = lives(600), lives(400, 1)
    assert survival(max_epochs=6).fit(X, y).score(new, y_new) > 0.66


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_with_no_signal_the_curves_are_kaplan_meiers(seed):
    X, y = sets_of_sizes(np.arange(400) % 5 + 1, seed), lives(400, seed + 10)[1]
    times, expected = kaplan_meier_estimator(y[:, 0] > 0, y[:, 1])
    curves = (
        SetTransformerSurvival(max_epochs=4, random_state=0).fit(X, y).predict_survival(X, times)
    )
    np.testing.assert_allclose(curves, np.tile(expected, (400, 1)))


def test_outputs_of_zero_are_kaplan_meiers_curve_with_ties_zeros_and_weights():
    y = np.array([[1, 0], [1, 0], [0, 0], [1, 2], [0, 2], [1, 2], [1, 5], [0, 6]], float)
    weights = np.array([1, 2, 1, 1, 3, 1, 2, 1])
    repeated = y.repeat(weights, axis=0)
    times, expected = kaplan_meier_estimator(repeated[:, 0] > 0, repeated[:, 1])
    model = survival().fit(sets_of_sizes([2] * 8), y, sample_weight=weights)
    model.net_.module_.set_blend(0.0, {}, 0 * model._model.objective.base)
    np.testing.assert_allclose(model.predict_survival(sets_of_sizes([3]), times)[0], expected)
    assert model.predict_duration(sets_of_sizes([3]), 0.2) == 0
    assert model.predict_duration(sets_of_sizes([3]), 0.5) == 5
    assert model.predict_duration(sets_of_sizes([3]), 0.9) == np.inf


def test_curves_start_at_one_never_rise_and_agree_with_the_durations(model):
    X, times = lives(50, 1)[0], np.linspace(0, 0.99, 200)
    curves = model.predict_survival(X, times)
    assert (curves[:, 0] == 1).all() and (np.diff(curves) <= 0).all()
    np.testing.assert_array_equal(model.predict_survival(X, times[::-1]), curves[:, ::-1])
    reached = model.predict_duration(X, quantile=0.2)[:, None] <= times
    np.testing.assert_array_equal(reached, curves <= 0.8)
    assert np.corrcoef(model.predict(X), curves.mean(1))[0, 1] < -0.99


@pytest.mark.parametrize(
    "curve",
    [
        lambda model, X, times: model.predict_survival(X, times)[0],
        lambda model, X, times: model.predict_survival_function(X)[0](times),
    ],
)
def test_no_curve_goes_past_the_follow_up(model, curve):
    own = pickle.loads(pickle.dumps(model))
    chances = refused_unless_allowed(
        "follow_up",
        "followed no set beyond 1",
        lambda allow: curve(own.set_params(allow=allow), lives(5)[0], [1, 2, np.inf]),
    )
    assert (chances == chances[0]).all()


def test_with_no_survivor_every_curve_ends_at_zero_until_one_is_seen():
    X, durations = sets_of_sizes([2] * 12), np.arange(1.0, 13)
    model = survival(max_epochs=1).fit(X, durations)
    model.net_.module_.set_blend(0.0, {}, model._model.objective.base.new_tensor([-8, 0, 0]))
    assert model.predict_survival(X[:1], [11, 12, 99]).round(1).tolist() == [[1, 0, 0]]
    assert model.predict_duration(X[:1]) == 12
    assert model.partial_fit(X, durations + 1).predict_duration(X[:1]) == np.inf


def test_step_functions_are_the_curves_and_scikit_survival_scores_them(model):
    X, y, _ = lives(60, 1)
    functions, curves = model.predict_survival_function(X), model.predict_survival(X, [0, *TIMES])
    np.testing.assert_array_equal([own([0, *TIMES]) for own in functions], curves)
    first = functions[0]
    assert np.ndim(first(0.5)) == 0 and first.domain == (0, 1)
    np.testing.assert_array_equal(first(first.x), first.y)
    scorer = as_integrated_brier_score_scorer(survival(max_epochs=1), times=TIMES[2:6])
    assert -0.25 < scorer.fit(X[:19], structured(y[:19])).score(X[:19], structured(y[:19])) < 0


def test_a_served_model_has_step_functions_and_takes_allow():
    folder = Path(__file__).parents[1] / "fixtures" / "visits_v5"
    X = SetArray.load(folder / "sets")

    def far(allow):
        served = serving.load(folder / "risks.onnx", allow=allow)
        return served.predict_survival_function(X)[0](1e9), served.predict_survival(X, 1e9)[0, 0]

    of_function, of_table = refused_unless_allowed("follow_up", "followed no set", far)
    assert 0 < of_function == of_table


def test_under_tied_times_the_risk_is_the_mean_chance_at_the_events():
    X, y = sets_of_sizes([2] * 10), [(1, 1)] * 4 + [(1, 2)] * 2 + [(0, 2)] * 4
    model = survival(max_epochs=1).fit(X, y)
    chances = 1 - model.predict_survival(X, [1, 1, 2])
    np.testing.assert_allclose(model.predict(X), chances.mean(1), atol=1e-6)


def test_a_stored_model_has_no_duration_of_one_set(model):
    stored, durations = pickle.dumps(model), lives(300)[1][:, 1]
    assert not any(own.tobytes() in stored for own in durations[durations < 1])


@pytest.mark.parametrize(
    "y",
    [
        [(5, 1), (2, 0), (1200, 1)],
        pl.DataFrame({"days": [5, 2, 1200], "died": [True, False, True]}),
        pl.DataFrame({"died": ["Yes", "no", "yes"], "days": ["5", " 2", "1,200"]}),
        pd.DataFrame({"t": ["5 days 00:00:00", "2 days 00:00:00", "1200 days"], "e": list("101")}),
        pd.DataFrame({"uncensored": [1, 0, 1], "censored_at": [5, 2, 1200]}),
        np.array([(True, 5), (False, 2), (True, 1200)], [("cens", bool), ("time", float)]),
    ],
)
def test_outcomes_are_read_in_either_order_and_from_text(y):
    assert read_outcomes(y).tolist() == [[1, 5], [0, 2], [1, 1200]]


@pytest.mark.parametrize("name", ["isCensored", "CNSR", "cens", "alive"])
def test_a_flag_that_may_mean_no_event_is_refused(name):
    def read(allow):
        with allowing(allow):
            return read_outcomes(pd.DataFrame({"days": [5, 2], name: [0, 1]}))

    assert refused_unless_allowed("event_column", name, read).tolist() == [[0, 5], [1, 2]]


def as_frame(y):
    return pd.DataFrame({"duration": y[:, 1], "event": y[:, 0] > 0})


@pytest.mark.parametrize(
    "form",
    [
        structured,
        as_frame,
        lambda y: pl.from_pandas(as_frame(y)),
        lambda y: as_frame(y).assign(duration=pd.to_timedelta(y[:, 1], unit="D")),
        lambda y: [(bool(event), duration) for event, duration in y],
    ],
)
@pytest.mark.slow
def test_every_form_of_the_target_gives_the_same_model(form):
    X, y, _ = lives(40)
    y[:, 1] = (8 * y[:, 1]).round()
    expected = survival(max_epochs=1).fit(X, y)
    found = survival(max_epochs=1).fit(X, form(y))
    days = pd.to_timedelta([2, 4], unit="D")
    np.testing.assert_array_equal(
        found.predict_survival(X, days), expected.predict_survival(X, [2, 4])
    )
    assert found.score(X, form(y)) == expected.score(X, y)


def test_durations_alone_have_no_censoring_and_timedeltas_pass_through_group_sets():
    sets = pd.DataFrame(
        {"k": range(4), "event": True, "duration": pd.to_timedelta([12, 24, 36, 48], "h")}
    )
    X, y = group_sets(
        sets[["k"]].assign(x=[3, 1, 4, 2]), "k", sets=sets, target=["event", "duration"]
    )
    assert y.tolist() == [[1, 0.5], [1, 1], [1, 1.5], [1, 2]]
    found, expected = (survival(max_epochs=1).fit(X, own).predict(X) for own in (y[:, 1], y))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([(1, 2), (0, -1), (1, 3)], "duration in y is negative for set 1"),
        ([(1, 2), (0, 1), (1, np.nan)], "duration in y is missing.*for set 2"),
        ([(1, 2), (None, 1), (1, 3)], "event in y is missing.*for set 1"),
        ([(1, 5), (2, 1), (0, 3)], "must be a boolean, or 0 and 1, but it holds 2"),
        (pd.DataFrame({"event": ["dead", "ill", "ill"], "duration": [1, 2, 3]}), "holds 'dead'"),
        (pd.DataFrame({"event": [2, 1, 0], "days": [1, 0, 1]}), "but it holds 2"),
        ([(0, 5), (0, 2), (0, 3)], "no event at all"),
        (pd.DataFrame({"event": True, "duration": pd.date_range("2024", periods=3)}), "subtract"),
        (np.ones((3, 3)), "has 3 columns"),
        ([(1, 2), (0, 1)], "inconsistent numbers"),
    ],
)
def test_a_bad_target_is_refused_with_its_fix(y, message):
    with pytest.raises(ValueError, match=message):
        survival().fit(sets_of_sizes([1, 2, 3]), y)


def test_bad_times_and_quantiles_are_refused(model):
    with pytest.raises(ValueError, match="none negative"):
        model.predict_survival(lives(2)[0], [1, -1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_duration(lives(2)[0], 50)


@pytest.mark.slow
def test_histories_go_through_a_search_forward_in_time_and_are_explained():
    table = sales()
    sets = labels(table, pd.date_range("2023-07", "2024-12", freq="2MS"), agg="time_to_event")
    X, y = cut(table, sets, target=["event", "duration"])
    search = GridSearchCV(survival(max_time=20), {"lr": [0.01]}, cv=CutoffSplit(2, gap="60D"))
    assert search.fit(X, structured(y)).best_score_ > 0.65
    for by in ("element", "column"):
        (why,) = inspection.explain(search, X[-1:], by=by)
        assert why.base + why.contributions["effect"].sum() == pytest.approx(
            search.predict(X[-1:])[0]
        )
        assert plot.waterfall(why).get_xlabel() == "Predicted risk"
    assert inspection.feature_importance(search, X, structured(y), n_repeats=1).index[0] == "at"
    assert inspection.drift_report(search, X[-150:])["distance"].max() < 0.3


def test_training_goes_on_and_pickles(model):
    X, y, _ = lives(100, 2)
    later = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        later.predict_survival(X, TIMES), model.predict_survival(X, TIMES)
    )
    later.set_params(early_stopping=False)
    later.partial_fit(X, y * [1, 1.5]).partial_fit(X, y * [0, 1])  # longer follow-up, and no event
    assert 0 < np.abs(later.predict(X) - model.predict(X)).max() < 1


def test_the_figure_has_a_predicted_and_an_observed_curve_for_each_group(model):
    X, y, _ = lives(300, 1)
    lines = plot.survival_curves(model, X, structured(y)).lines
    ends = [line.get_ydata()[-1] for line in lines[:6]]
    assert ends[0] > ends[2] > ends[4] and ends[1] > ends[3] > ends[5]
    is_high = model.predict(X) > np.quantile(model.predict(X), 2 / 3)
    expected = kaplan_meier_estimator(y[is_high, 0] > 0, y[is_high, 1])[1]
    np.testing.assert_allclose(lines[5].get_ydata()[1:], expected)
    assert len(plot.survival_curves(model, X, n_groups=2).lines) == 2


def test_events_alone_are_no_durations():
    X = [np.ones((2, 1)) * j for j in range(20)]
    with pytest.raises(ValueError, match="events, but no durations"):
        SetTransformerSurvival().fit(X, np.arange(20) % 2 == 0)


def test_inspection_takes_the_frame_that_fit_took_and_the_name_that_explain_gave():
    rng = np.random.default_rng(0)
    X = [rng.random((3, 2)) for _ in range(100)]
    days = pd.to_timedelta([100 * elements[:, 1].sum() for elements in X], "D")
    y = pd.DataFrame({"duration": days, "event": rng.random(100) < 0.8})
    model = SetTransformerSurvival(n_estimators=1, max_epochs=2, random_state=0).fit(X, y)
    assert inspection.feature_importance(model, X, y, n_repeats=1).index[0] == "x1"
    assert inspection.explain(model, X[:1], output="risk")[0].output == "risk"


def test_a_last_event_under_heavy_censoring_does_not_end_the_curve():
    durations = np.arange(1.0, 101)
    X, y = [np.ones((2, 1))] * 100, np.column_stack([durations % 10 == 0, durations])
    with pytest.raises(ValueError, match="followed no set beyond"):
        SetTransformerSurvival(max_epochs=0).fit(X, y).predict_survival(X[:1], [1000])
