"""Histories that are stale, cut short, doubled or on another clock, and those that merely age."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksets
from sksets import DataWarning, _data
from sksets._data.drift.report import drift_rows
from sksets.inspection import drift_report
from tests.data.contents import fit, read_for_predict
from tests.histories.sales import EVERYONE, N_BUYERS, as_of, cut, labels, sales
from tests.small import classifier, encoder

SALES = sales()
DAY = pd.Timedelta("1D")


@pytest.fixture(scope="module")
def model():
    return classifier().fit(*cut(SALES, labels(SALES), target="target"))


@pytest.fixture(scope="module")
def schema():
    return fit(cut(SALES, labels(SALES), drop="target"))[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t["at"] < "2024-09-01"], "'at' of X gives the latest row an age over.*stale"),
        (lambda t: pd.concat([t[t["at"] < "2024-09-01"], t.nlargest(2, "at")]), "'at'.*stale"),
        (lambda t: t[t["at"] > "2024-07-01"], "'at' of X gives the earliest row an age under"),
        (lambda t: pd.concat([t, t]), "has 50% of a set's rows repeated"),
        (lambda t: pd.concat([t, t[t["at"] > "2024-06-01"]]), "rows repeated"),
        (lambda t: t[t["buyer"] % 3 > 0], "has no rows for 33% of the sets"),
        (lambda t: t.assign(paid=t["paid"].where(t.index % 5 > 1)), r"'paid' of X is \d\d% miss"),
        (lambda t: t.replace("app", "mobile"), r"3\d% new categories.*'app' in 0% of its rows"),
        (lambda t: t.assign(channel="store"), "'channel' of X is 'store' in 100% of its rows"),
        (lambda t: t[t["channel"] != "web"], "'channel' of X is 'web' in 0% of its rows"),
        (lambda t: t.assign(paid=t["paid"].clip(55)), "'paid' of X has values over"),
    ],
)
def test_a_broken_feed_is_named(model, change, message):
    with pytest.warns(DataWarning, match=message):
        model.predict(as_of(change(SALES)))


@pytest.mark.parametrize("seed", range(4))
def test_ageing_the_training_sets_and_single_requests_stay_quiet(seed):
    table = sales(seed, days=900)
    training = cut(table, labels(table, seen_within="180D"), drop="target")
    schema = fit(training)[1]
    for cutoff in ("2023-08-15", "2024-11-01", "2024-12-01", "2025-06-01"):
        assert len(read_for_predict(as_of(table, cutoff), schema)) == N_BUYERS
    today = as_of(table, "2024-12-01")
    for X in (training, training[:150], training[-150:], *(today[[j]] for j in range(30))):
        assert len(read_for_predict(X, schema)) == len(X)


def test_a_season_that_training_had_is_no_stale_feed():
    summers = SALES[SALES["at"].dt.month.between(4, 9)]
    months = pd.date_range("2023-05", "2024-10", freq="MS")
    sets = EVERYONE.merge(pd.DataFrame({"cutoff": months}), how="cross")
    assert len(read_for_predict(as_of(summers, "2025-01-01"), fit(cut(summers, sets))[1]))
    in_summer = cut(summers, sets[sets["cutoff"].dt.month.between(5, 10)])
    with pytest.warns(DataWarning, match="stale"):
        read_for_predict(as_of(summers, "2025-01-01"), fit(in_summer)[1])


def test_a_stale_feed_is_told_where_most_keys_are_long_gone():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 3000, 3000).repeat(2) + rng.uniform(0, 30, 6000)
    posts = pd.DataFrame({"buyer": np.arange(3000).repeat(2), "at": days})
    schema = fit(cut(posts, None, 2800))[1]
    assert len(read_for_predict(cut(posts, None, 2950), schema))
    with pytest.warns(DataWarning, match="stale"):
        read_for_predict(cut(posts[posts["at"] < 2750], None, 2950), schema)


@pytest.mark.parametrize(("factor", "n_buyers"), [(1000, 1), (24, 1), (0.001, N_BUYERS)])
def test_another_unit_of_time_is_told(factor, n_buyers):
    days = SALES.assign(at=(SALES["at"] - SALES["at"].min()) / DAY)
    schema = fit(as_of(days, 600))[1]
    other = as_of(days.assign(at=factor * days["at"]), factor * 650, EVERYONE[:n_buyers])
    with pytest.warns(DataWarning, match="'at' of X.*unit"):
        read_for_predict(other, schema)


def test_the_report_has_every_input_and_is_low_for_mere_ageing(model):
    report = drift_report(model, as_of(SALES))
    assert set(report.index) == {"at", "paid", "channel", "(size)", "(prediction)"}
    assert list(report.columns) == ["fit", "now", "distance"]
    assert report["distance"].is_monotonic_decreasing
    assert report["distance"].between(0, 0.15).all()
    assert report.loc["channel", "fit"] == report.loc["channel", "now"] == "web"


def test_the_report_puts_a_stale_time_first_among_the_inputs(model):
    report = drift_report(model, as_of(SALES[SALES["at"] < "2024-12-10"])).drop("(prediction)")
    assert report.index[0] == "at"
    assert report.loc["at", "now"] > report.loc["at", "fit"] + 21


def test_the_report_puts_raised_amounts_first(model):
    report = drift_report(model, as_of(SALES.assign(paid=1.5 * SALES["paid"])))
    assert report.index[0] == "paid"
    assert report.loc["paid", "now"] / report.loc["paid", "fit"] == pytest.approx(1.5, rel=0.05)
    stored = drift_report(pickle.loads(pickle.dumps(model)), as_of(SALES))
    pd.testing.assert_frame_equal(stored, drift_report(model, as_of(SALES)))


def test_the_report_puts_first_what_predict_warns_of(model):
    X = as_of(SALES.assign(channel="store"))
    with pytest.warns(DataWarning, match="'channel'"):
        model.predict(X)
    assert drift_report(model, X).index[0] == "channel"


@pytest.mark.parametrize(
    ("change", "name", "rule"),
    [
        (lambda t: t.assign(paid=1000 * t["paid"]), "paid", "far_values"),
        (lambda t: t.assign(paid=np.nan), "paid", "missing_values"),
        (lambda t: t.assign(paid=-1.0 - t.index % 2), "paid", "values_out_of_range"),
        (lambda t: t.assign(paid=t["paid"].clip(55)), "paid", "shifted_values"),
        (lambda t: t.assign(channel=t["channel"].str.upper()), "channel", "new_levels"),
        (lambda t: t.assign(channel=None), "channel", "missing_values"),
        (lambda t: t.assign(channel="store"), "channel", "shifted_levels"),
        (lambda t: pd.concat([t, t]), "(size)", "repeated_rows"),
        (lambda t: t[t["buyer"] % 3 > 0], "(size)", "empty_sets"),
        (lambda t: t[t["at"] < "2024-09-01"], "at", "stale_table"),
        (lambda t: t[t["at"] > "2024-07-01"], "at", "short_histories"),
    ],
)
@pytest.mark.parametrize("quick", [True, False])
def test_a_row_of_gross_change_names_its_rule(schema, change, name, rule, quick):
    store = _data.read_for_predict(as_of(change(SALES)), schema, owner="Model", name=None)
    rules = {row.name: row.rule for row in drift_rows(store, schema, "X", quick=quick)}
    assert rules[name] == rule


def test_the_report_sees_the_predictions_move(model):
    report = drift_report(model, as_of(SALES, "2025-12-01"))
    assert report.loc["(prediction)", "distance"] > 0.4
    assert report.loc["(prediction)", "now"] < report.loc["(prediction)", "fit"]


def test_named_tables_each_have_a_size_and_an_encoder_has_no_prediction():
    X = as_of({"sales": SALES, "returns": SALES[::9]})
    names = set(drift_report(encoder(max_epochs=1).fit(X), X).index)
    assert names == {*X.columns, "sales.(size)", "returns.(size)"}


@pytest.mark.parametrize("folder", ["histories_v2", "histories_v4"])
def test_a_model_of_an_older_release_is_to_be_fitted_again(folder):
    folder = Path(__file__).parents[1] / "fixtures" / folder
    with pytest.raises(ValueError, match="Fit it again"):
        drift_report(sksets.load(folder / "classes.sksets"), sksets.SetArray.load(folder / "sets"))
