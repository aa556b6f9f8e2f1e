"""Histories that are stale, cut short, doubled or on another clock, and those that merely age."""

import copy
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksets
from sksets import DataError, DataWarning
from sksets.datasets import make_shop
from sksets.inspection import drift_report
from tests.data.contents import fit, read_for_predict
from tests.data.test_drift import at_most_warns, reader
from tests.histories.sales import EVERYONE, N_BUYERS, as_of, cut, labels, sales
from tests.refusals import refused_unless_allowed
from tests.small import classifier, encoder

SALES = sales()
DAY = pd.Timedelta("1D")


@pytest.fixture(scope="module")
def model():
    return classifier().fit(*cut(SALES, labels(SALES), target="target"))


@pytest.fixture(scope="module")
def schema():
    return fit(cut(SALES, labels(SALES), drop="target"))[1]


@pytest.mark.parametrize("n_strays", [0, 2])
@pytest.mark.parametrize("n_buyers", [60, N_BUYERS])
def test_a_stale_feed_is_refused(model, n_strays, n_buyers):
    stale = pd.concat([SALES[SALES["at"] < "2024-09-01"], SALES.nlargest(n_strays, "at")])
    X = as_of(stale, buyers=EVERYONE[:n_buyers])
    refused_unless_allowed(
        "stale_table",
        "'at' of X gives the latest row an age over.*stale",
        lambda allow: copy.copy(model).set_params(allow=allow).predict(X),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t["at"] > "2024-07-01"], "'at' of X gives the earliest row an age under"),
        (lambda t: pd.concat([t, t]), "has 50% of a set's rows repeated"),
        (lambda t: pd.concat([t, t[t["at"] > "2024-06-01"]]), "rows repeated"),
        (lambda t: t[t["buyer"] % 2 > 0], "has no rows for 50% of the sets"),
        (lambda t: t[::5], "The size of X is under"),
    ],
)
def test_doubled_or_lost_rows_are_refused(schema, change, message):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*latest row", DataWarning)  # fewer rows are older ones
        refused_unless_allowed("changed_rows", message, reader(as_of(change(SALES)), schema))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t["buyer"] % 3 > 0], "has no rows for 33% of the sets"),
        (lambda t: t.replace("app", "mobile"), r"3\d% new categories.*'app' in 0% of its rows"),
        (lambda t: t[t["channel"] != "web"], "'channel' of X is 'web' in 0% of its rows"),
        (lambda t: t.assign(paid=t["paid"].clip(55)), "'paid' of X has values over"),
    ],
)
def test_a_change_that_may_be_real_is_named(schema, change, message):
    with pytest.warns(DataWarning, match=message):
        read_for_predict(as_of(change(SALES)), schema)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_no_segment_by_recency_tenure_or_size_is_refused():
    table = make_shop(600, random_state=0)[0].rename(columns={"customer": "buyer"})
    table = table.loc[table["at"] < "2024-08-01", ["buyer", "at", "amount"]]
    schema = fit(cut(table, labels(table, "2024-06-01"), drop="target"))[1]
    facts = table.groupby("buyer")["at"].agg(["min", "max", "size"])
    for fact in facts:
        ordered = facts.sort_values(fact).index.to_frame(index=False)
        for n in (25, 75, 150):
            assert at_most_warns(as_of(table, "2024-08-01", ordered[:n]), schema)
            assert at_most_warns(as_of(table, "2024-08-01", ordered[-n:]), schema)


def test_sets_taken_from_a_live_table_are_not_stale(schema):
    others = SALES.assign(buyer=SALES["buyer"] + N_BUYERS)
    both = pd.concat([SALES[SALES["at"] < "2024-09-01"], others])
    assert at_most_warns(as_of(both, buyers=None)[:N_BUYERS], schema)


def test_a_cutoff_before_those_of_training_is_not_refused():
    assert at_most_warns(as_of(SALES, "2023-07-01"), fit(as_of(SALES))[1])


def test_a_daily_feed_is_stale_after_days_but_not_after_a_weekend():
    days = pd.DataFrame({"at": pd.bdate_range("2024-01-01", "2024-03-29")})
    rows = EVERYONE[:40].merge(days, how="cross").assign(paid=lambda t: np.sin(t.index))
    rows = rows[(rows["buyer"] > 5) | (rows["at"] < "2024-02-01")]
    schema = fit(as_of(rows, "2024-03-06", None))[1]
    assert at_most_warns(as_of(rows, "2024-04-01", None), schema)
    with pytest.raises(DataError, match="stale"):
        read_for_predict(as_of(rows, "2024-04-04", None), schema)


def test_one_candidate_for_all_or_new_candidates_are_not_refused():
    def offers(*channels):
        sets = EVERYONE.merge(pd.DataFrame({"channel": channels}), how="cross")
        return as_of({"sales": SALES}, buyers=sets)

    schema = fit(offers("web", "app"))[1]
    assert at_most_warns(offers("web"), schema) and at_most_warns(offers("store", "mail"), schema)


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
    with pytest.raises(DataError, match="stale"):
        read_for_predict(cut(posts[posts["at"] < 2750], None, 2950), schema)


@pytest.mark.parametrize(("factor", "n_buyers"), [(24, 1), (24, N_BUYERS), (0.001, N_BUYERS)])
def test_another_unit_of_time_is_told(factor, n_buyers):
    days = SALES.assign(at=(SALES["at"] - SALES["at"].min()) / DAY)
    schema = fit(as_of(days, 600))[1]
    other = as_of(days.assign(at=factor * days["at"]), factor * 650, EVERYONE[:n_buyers])
    told, kind = (pytest.warns, DataWarning) if n_buyers == 1 else (pytest.raises, DataError)
    with told(kind, match="'at' of X.*unit"):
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


def test_the_report_puts_first_what_predict_refuses(model):
    X = as_of(SALES.assign(channel="store"))
    with pytest.raises(DataError, match="'channel'"):
        model.predict(X)
    assert drift_report(model, X).index[0] == "channel"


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


def test_lapsed_keys_are_not_stale_where_the_table_goes_on_for_others(schema):
    others = SALES.assign(buyer=SALES["buyer"] + N_BUYERS)
    assert at_most_warns(as_of(pd.concat([SALES[SALES["at"] < "2024-09-01"], others])), schema)
