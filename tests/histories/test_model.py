import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

import sksets
from sksets import DataError, SetArray, group_sets, inspection, plot
from sksets._runtime import Limits, sources
from sksets.model_selection import CutoffSplit
from sksets.preprocessing import ElementWise, SetStatistics
from tests.histories.tables import CLOCKS, LIBRARIES, TIME, group, shop, visible
from tests.refusals import refused_unless_allowed
from tests.small import MAKERS, classifier, encoder, output, regressor

EACH_ARCHITECTURE = pytest.mark.parametrize("architecture", ["auto", "paper"])


def spending(tables, sets):
    pairs = zip(sets["key"], sets["cutoff"], strict=True)
    return np.array([visible(tables["orders"], "at", *pair)["amount"].sum() for pair in pairs])


def fit_and_predict(tables, sets, y, **params):
    X = group(tables, sets)[0]
    return regressor(max_set_size=3, **params).fit(X, y).predict(X)


@EACH_ARCHITECTURE
def test_rows_that_no_set_can_see_change_nothing(architecture):
    tables, sets = shop(30)
    y = spending(tables, sets)
    expected = fit_and_predict(tables, sets, y, architecture=architecture)
    orders, tickets, last = tables["orders"], tables["tickets"], sets["cutoff"].max()
    late = pd.DataFrame({"key": [1, 999], "opened": [last, pd.NaT], "topic": "new"})
    others = tables | {
        "orders": orders.assign(amount=orders["amount"].where(orders["at"] < last, np.inf)),
        "tickets": pd.concat([late, tickets[tickets["opened"] < last]]),
    }
    np.testing.assert_array_equal(
        fit_and_predict(others, sets, y, architecture=architecture), expected
    )


@pytest.mark.filterwarnings("ignore:Column .* of X has")  # later rows are altered on purpose
def test_rows_that_only_test_sets_see_change_neither_the_fit_nor_earlier_sets():
    tables, sets = shop(30)
    early = (sets["cutoff"] < sets["cutoff"].max()).to_numpy()
    orders, y, found = tables["orders"], spending(tables, sets), []
    for factor in (1, 1000):
        amount = orders["amount"] * np.where(orders["at"] < sets["cutoff"][early].max(), 1, factor)
        X = group(tables | {"orders": orders.assign(amount=amount)}, sets)[0]
        model = make_pipeline(ElementWise(StandardScaler(), table="orders"), regressor())
        found.append(model.fit(X[early], y[early]).predict(X))
    np.testing.assert_allclose(found[0][early], found[1][early], atol=1e-9)
    assert np.abs(found[0] - found[1])[~early].max() > 0.1


@pytest.mark.parametrize("clock", ["naive", "zoned"])
@pytest.mark.slow
def test_moving_the_calendar_28_years_changes_nothing(clock):
    tables, sets = shop(60, clock)
    rng, years = np.random.default_rng(0), pd.Timedelta(days=10_227)
    tables["orders"]["at"] += pd.to_timedelta(rng.integers(86_400e6, size=480), unit="us")
    tables["orders"]["made"] = tables["orders"]["at"] - pd.to_timedelta(rng.random(480), unit="D")
    tables["cards"]["issued"] = CLOCKS[clock](-rng.integers(900, size=60))
    sets["joined"] = CLOCKS[clock](-sets["key"])

    def moved(table):
        dates = table.select_dtypes(["datetime", "datetimetz"])
        return table.assign(**{name: dates[name] + years for name in dates})

    y, X = spending(tables, sets), group(tables, sets)[0]
    later = group({name: moved(table) for name, table in tables.items()}, moved(sets))[0]
    model = regressor().fit(X, y)
    for found in (model.predict(later), regressor().fit(later, y).predict(later)):
        np.testing.assert_allclose(found, model.predict(X), atol=1e-6)


@pytest.mark.parametrize("name", MAKERS)
@EACH_ARCHITECTURE
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.slow
def test_output_ignores_row_order_library_table_order_and_batch_mates(
    name, architecture, has_times
):
    tables, sets = shop(30, n_rows=20)
    sets = sets if has_times else pd.DataFrame({"key": range(31), "target": np.arange(31) % 2})
    options = {} if has_times else {"time": None, "cutoff": None}
    X, y = group(tables, sets, **options)
    model = MAKERS[name](architecture=architecture, max_set_size=3).fit(X, y)
    expected = output(model, X)
    shuffled = {
        k: LIBRARIES["polars"](v.sample(frac=1, random_state=0))
        for k, v in reversed(tables.items())
    }
    for found in (
        output(model, group(shuffled, sets, **options)[0]),
        output(pickle.loads(pickle.dumps(model)), X),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    by_size = X.sizes.argsort()
    for row in (*by_size[::6], by_size[-1]):
        np.testing.assert_allclose(output(model, X[[row]])[0], expected[row], atol=1e-6)


def test_the_order_of_the_sets_and_the_names_of_the_keys_do_not_shape_the_fit():
    tables, sets = shop(30)
    y = spending(tables, sets)
    renamed = {name: table.assign(key=-table["key"]) for name, table in tables.items()}
    found = fit_and_predict(renamed, sets[::-1].assign(key=-sets["key"]), y[::-1])
    np.testing.assert_allclose(found[::-1], fit_and_predict(tables, sets, y), atol=1e-9)


@EACH_ARCHITECTURE
@pytest.mark.parametrize("clock", ["naive", "floats"])
@pytest.mark.parametrize("with_cutoffs", [True, False])
@pytest.mark.slow
def test_sets_and_whole_tables_may_be_empty(architecture, clock, with_cutoffs):
    tables, sets = shop(30, clock, cutoffs=[0, 30])
    options = {}
    if not with_cutoffs:
        sets, options = pd.DataFrame({"key": range(40), "target": [0, 1] * 20}), {"cutoff": None}
    blank = {name: pd.DataFrame(columns=table.columns) for name, table in tables.items()}
    inputs = [group(t, sets, **options)[0] for t in (tables, tables | {"orders": blank["orders"]})]
    inputs.append(group(blank, sets, **options)[0])
    for X in inputs[:2]:
        model = classifier(architecture=architecture).fit(X, sets["target"].to_numpy())
        with pytest.raises(DataError, match="has no rows for 100% of the sets"):
            model.predict_proba(inputs[2])
        # With no cutoff, a lost table also changes the ages in the others.
        model.set_params(allow=["changed_rows", "stale_table"])
        assert all(np.isfinite(model.predict_proba(other)).all() for other in inputs)


def stream(rng, n_keys, n_rows):
    n = n_keys * n_rows
    return pd.DataFrame({"key": np.arange(n) % n_keys, "t": rng.random(n), "x": rng.normal(size=n)})


def from_latest(table, rank=0):
    return (
        table.sort_values("t").groupby("key")["x"].nth(-1 - rank).rename(table["key"]).sort_index()
    )


@EACH_ARCHITECTURE
@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_latest_rows_of_long_histories_are_never_sampled_away(architecture):
    rows = stream(np.random.default_rng(0), 400, 300)
    X, y = group_sets(rows, "key", time="t"), from_latest(rows, 1).to_numpy()
    model = regressor(architecture=architecture, max_set_size=3, max_epochs=30, lr=0.01)
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_networks_relate_rows_across_tables():
    rng = np.random.default_rng(0)
    tables = {"a": stream(rng, 1000, 2), "b": stream(rng, 1000, 2)}
    y = ((from_latest(tables["a"]) > 0) ^ (from_latest(tables["b"]) > 0)).to_numpy()
    X = group_sets(tables, "key", time="t")
    model = classifier(dim_hidden=64, max_epochs=12, early_stopping=True).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.9


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.slow
def test_rows_before_the_latest_count_through_the_statistics(loss):
    rows = stream(np.random.default_rng(0), 400, 50)
    X, y = group_sets(rows, "key", time="t"), 30 + rows.groupby("key")["x"].sum().to_numpy()
    model = regressor(loss=loss, max_set_size=2).fit(X[:300], np.c_[y, 2 * y][:300])
    assert model.score(X[300:], np.c_[y, 2 * y][300:]) > 0.9


@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_age_of_the_latest_row_and_the_hour_of_the_cutoff_are_read():
    rng = np.random.default_rng(0)
    cutoffs = pd.to_datetime(rng.integers(10**9, 2 * 10**9, 600), unit="s")
    days = rng.uniform(0, 60, 600)
    rows = pd.DataFrame({"key": range(600), "at": cutoffs - pd.to_timedelta(days, unit="D")})
    X = group_sets(rows, "key", sets=rows[["key"]].assign(now=cutoffs), time="at", cutoff="now")
    y = 2 * (days > 30) + (cutoffs.hour < 8)
    assert classifier(max_epochs=25).fit(X[:450], y[:450]).score(X[450:], y[450:]) > 0.9


def similar_sets(seed, n_groups):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_groups, 1, 5)).repeat(6, axis=0)
    X = centres + 0.1 * rng.normal(size=(6 * n_groups, 4, 5))
    return X, rng.permutation(np.arange(n_groups) % 2).repeat(6), np.arange(n_groups).repeat(6)


@pytest.mark.slow
def test_remembering_a_group_earns_no_confidence():
    (X, y, groups), (X_new, y_new, _) = similar_sets(0, 40), similar_sets(1, 100)
    grouped, ungrouped = (
        log_loss(y_new, classifier(n_estimators=8).fit(sets, y).predict_proba(X_new))
        for sets in (SetArray(X, groups=groups), X)
    )
    assert grouped < 0.8 < ungrouped


class Split(Callback):
    def on_train_begin(self, net, X, **kwargs):
        self.trained, self.held_out = (
            [set(part.y[weights > 0, 0]) for weights in part.weights] for part in (X, X.validation)
        )


def split_of(X, labels):
    model = regressor(max_epochs=1, callbacks=[("split", Split())]).fit(X, labels)
    return dict(model.net_.callbacks_)["split"]


def test_whole_keys_are_held_out_or_else_the_latest_cutoffs():
    tables, sets = shop(30)
    split = split_of(group(tables, sets)[0], sets["key"].to_numpy())
    for trained, held_out in zip(split.trained, split.held_out, strict=True):
        assert held_out and not trained & held_out and len(trained | held_out) == 30
    tables, sets = shop(3, "integers", cutoffs=range(10, 50))
    split = split_of(group(tables, sets)[0], sets["cutoff"].to_numpy())
    assert split.held_out == [set(range(45, 50))] * 2 and split.trained[0] == set(range(10, 45))


def test_the_only_group_of_a_class_is_never_held_out():
    X, y, groups = similar_sets(0, 16)
    y[groups == 3] = 2

    class Classes(Callback):
        def on_train_begin(self, net, X, **kwargs):
            self.held_out = set(X.validation.y)

    model = classifier(n_estimators=8, max_epochs=1, callbacks=[("classes", Classes())])
    model.fit(SetArray(X, groups=groups), y)
    assert dict(model.net_.callbacks_)["classes"].held_out == {0, 1}


def test_too_few_groups_without_cutoffs_are_refused_but_a_single_one_is_not():
    X, y, groups = similar_sets(0, 4)

    def fit(allow, n_groups=2):
        return classifier(max_epochs=1, allow=allow).fit(SetArray(X, groups=groups % n_groups), y)

    allowed = refused_unless_allowed("few_groups", "too few groups.*X_val", fit)
    assert "valid_loss" in allowed.history_[-1] and "valid_loss" in fit((), 1).history_[-1]


@pytest.mark.slow
def test_a_search_runs_forward_in_time_and_its_model_is_saved(tmp_path):
    tables, sets = shop(60, cutoffs=[10, 20, 30, 40])
    X, y = group(tables, sets)[0], spending(tables, sets)
    search = GridSearchCV(regressor(), {"num_blocks": [0, 1]}, cv=CutoffSplit(1, gap="10D"))
    assert search.fit(X, y).best_score_ > 0.7
    sksets.save(search.best_estimator_, tmp_path / "model")
    np.testing.assert_array_equal(sksets.load(tmp_path / "model").predict(X), search.predict(X))


@pytest.mark.slow
def test_training_continues_and_takes_validation_sets():
    tables, sets = shop(60)
    X, y = group(tables, sets)[0], spending(tables, sets)
    stepwise = regressor()
    for rows in [slice(1), *[slice(None)] * 15]:
        stepwise.partial_fit(X[rows], y[rows])
    warm, is_kept = regressor(warm_start=True), (sets["key"] < 40).to_numpy()
    for _ in range(2):
        warm.fit(X[is_kept], y[is_kept], X_val=X[~is_kept], y_val=y[~is_kept])
    assert min(stepwise.score(X, y), warm.score(X, y)) > 0.6
    assert encoder().fit_transform(X).std(0).min() > 0.1


@EACH_ARCHITECTURE
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.filterwarnings("ignore:The networks play no part")
@pytest.mark.slow
def test_streaming_and_chunks_predict_like_whole_sets(architecture, has_times, monkeypatch):
    tables, sets = shop(20, n_rows=20)
    X = group(tables, sets)[0] if has_times else group_sets(tables, "key")
    y, model = np.arange(len(X)) % 2, regressor(architecture=architecture, block="isab")
    expected = model.fit(X, y).predict(X), *inspection.attention_weights(model, X)
    monkeypatch.setattr(sources, "_MAX_RESIDENT_BYTES", 0)
    model.fit(X, y)
    monkeypatch.setattr(Limits, "choose", lambda *_: Limits(4, 5, 5, 5, 0, False))
    found = model.predict(X), *inspection.attention_weights(model, X)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-4)


@pytest.fixture(scope="module")
def summing():
    tables, sets = shop(150, cutoffs=[20, 50])
    X, y = group(tables, sets)[0], spending(tables, sets)
    return regressor(max_set_size=2).fit(X, y), X, y


@pytest.mark.filterwarnings("ignore:The networks play no part")
def test_effects_line_up_with_the_frame_in_any_order_of_tables(summing):
    model, (tables, sets) = summing[0], shop(3, seed=1, cutoffs=[50])
    X = group(dict(reversed(tables.items())), sets)[0]
    frame, effects = X.to_frame(), np.concatenate(inspection.element_importance(model, X))
    for (row, name), key, effect in zip(frame["table"].items(), frame["key"], effects, strict=True):
        without = group(tables | {name: tables[name].drop(row)}, sets)[0]
        change = (model.predict(X) - model.predict(without))[sets["key"] == key]
        assert effect == pytest.approx(change[0], abs=1e-6)
    frame["weight"] = np.concatenate(inspection.attention_weights(model, X))
    for _, orders in frame[frame["table"] == "orders"].groupby("key"):
        read = orders.loc[orders["weight"] > 0, "orders.at"]
        assert len(read) == 2 and read.max() == orders["orders.at"].max()


@pytest.mark.filterwarnings("ignore:The size of")
def test_a_long_history_is_explained_and_plotted(summing):
    tables, sets = shop(1, cutoffs=[50], n_rows=400)
    X = group(tables, sets)[0]
    (effects,) = inspection.element_importance(summing[0], X)
    labels = plot.top_elements(X[0], effects, n=len(effects)).get_yticklabels()
    assert len(effects) == X.sizes[0] > 100
    assert {label.get_text().split(",")[0] for label in labels} == set(X[0]["table"])
    assert not any(
        "missing" in label.get_text() for label in labels if "tickets" in label.get_text()
    )


def test_feature_importance_covers_every_table_and_its_times(summing):
    found = inspection.feature_importance(*summing, n_repeats=1, random_state=0)["importance"]
    assert set(found.index) == set(summing[1].columns)
    assert found["orders.amount"] > 0.5 > 5 * found.drop("orders.amount").abs().max()


def test_set_statistics_summarise_each_table_with_ages():
    tables, sets = shop()
    found = SetStatistics().set_output(transform="pandas").fit_transform(group(tables, sets)[0])
    for row, (key, cutoff) in enumerate(zip(sets["key"], sets["cutoff"], strict=True)):
        orders, tickets, cards = (visible(tables[name], TIME[name], key, cutoff) for name in tables)
        expected = {
            "orders.amount_sum": orders["amount"].sum(),
            "orders.at_age_min": (cutoff - orders["at"]).dt.total_seconds().min(),
            "tickets.topic_count_a": (tickets["topic"] == "a").sum(),
            "cards.size": len(cards),
        }
        np.testing.assert_allclose(found.iloc[row][list(expected)], list(expected.values()))


def test_element_wise_changes_one_table_and_sees_each_row_once():
    X = group(*shop())[0][::2]
    scale = make_column_transformer(
        (StandardScaler(), ["orders.amount"]), verbose_feature_names_out=False
    )
    step = ElementWise(scale, table="orders").fit(X)
    before, after = X.to_frame(), step.transform(X).to_frame()
    assert step.transform(X).columns == list(step.get_feature_names_out())
    amounts = before["orders.amount"].dropna().drop_duplicates()
    before["orders.amount"] = (before["orders.amount"] - amounts.mean()) / amounts.std(ddof=0)
    pd.testing.assert_frame_equal(after, before, check_like=True)
    with pytest.raises(ValueError, match="table=..."):
        ElementWise(scale).fit(X)
