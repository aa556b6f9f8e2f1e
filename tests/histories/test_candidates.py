"""Several sets for one key and cutoff, each matched against the history that they share."""

import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import sksets
from sksets import SetArray, group_sets
from sksets._data import read_sets
from sksets._encoding import Needs, fit_encoding
from sksets.inspection import column_report, explain
from tests.alone import path_alone
from tests.internals import raw_statistics
from tests.small import classifier, needs_exporter, regressor


def offers(n_keys, seed, first_product=0, spell=lambda products: products, n_orders=6):
    """Each key has four candidates among 60 products. The target: it has ordered that one."""
    rng = np.random.default_rng(seed)
    bought = rng.integers(60, size=(n_keys, n_orders))
    offered = np.array([[*rng.choice(np.unique(own), 2, replace=False)] for own in bought])
    others = np.array(
        [rng.choice(np.setdiff1d(range(60), own), 2, replace=False) for own in bought]
    )
    orders = pd.DataFrame(
        {
            "key": np.arange(n_keys).repeat(n_orders),
            "at": rng.integers(50, size=bought.size),
            "product": spell(first_product + bought.ravel()),
            "amount": rng.gamma(2, 1, bought.size),
        }
    )
    products = first_product + np.hstack([offered, others]).ravel()
    sets = pd.DataFrame({"key": np.arange(n_keys).repeat(4), "product": spell(products)})
    return orders, sets, np.tile([1, 1, 0, 0], n_keys)


def names(products):
    return [f"product {product}" for product in products]


def cut(orders, sets):
    return group_sets({"orders": orders}, "key", sets=sets, time="at", cutoff=50)


def check_matching_is_learned(spell):
    orders, sets, y = offers(150, 0, spell=spell)
    model = classifier(max_epochs=6).fit(cut(orders, sets), y)
    orders, sets, y = offers(50, 1, first_product=10**17, spell=spell)  # that fit never saw
    assert roc_auc_score(y, model.decision_function(cut(orders, sets))) > 0.97


NEW_PRODUCTS = pytest.mark.filterwarnings("ignore:Column .*product' of X")
EACH_SPELLING = pytest.mark.parametrize("spell", [names, np.asarray], ids=["text", "integers"])


@NEW_PRODUCTS
@EACH_SPELLING
@pytest.mark.slow
def test_the_statistics_match_a_level_that_fit_never_saw(spell, monkeypatch):
    path_alone(monkeypatch, "kernel")
    check_matching_is_learned(spell)


@pytest.mark.networks_learn
@pytest.mark.slow
def test_the_networks_see_which_rows_match():
    """The published architecture has no statistics, so only the rows' flags can tell it."""
    orders, sets, y = offers(250, 0, spell=names)
    X = cut(orders, sets)
    model = classifier(architecture="paper", max_epochs=12, lr=0.01).fit(X[:800], y[:800])
    assert roc_auc_score(y[800:], model.decision_function(X[800:])) > 0.97


def test_the_statistics_of_the_matching_rows_equal_a_plain_filter():
    orders, sets, y = offers(12, 0, spell=names, n_orders=80)
    sets.loc[0, "product"] = orders.loc[:5, "product"] = None  # which must not match each other
    store = read_sets(X := cut(orders, sets))
    encoding = classifier(max_epochs=0).fit(X, y)._model.encoding
    (matched,) = (own for own in encoding.statistics if own.kind == "matched")
    found = raw_statistics(encoding, store, [replace(matched, decay_ages=[10.0])])
    for (key, product), row in zip(sets.to_numpy(), found, strict=True):
        own = orders[(orders["key"] == key) & (orders["product"] == product).fillna(False)]
        ages = 50 - own["at"]
        expected = [len(own), len(own) / 80, ages.nunique(), np.nan_to_num(1 / (ages.min() + 10))]
        np.testing.assert_allclose(row[:4], expected)
        np.testing.assert_allclose(row[6:8], [np.exp(-ages / 10).sum(), own["amount"].sum()])


ID_TYPES = {
    "integers": np.asarray,
    "floats": lambda ids: ids.astype(float),
    "text": lambda ids: ids.astype(str),
    "decimals": lambda ids: [Decimal(f"{own}.00") for own in ids],
}


@pytest.mark.parametrize("of_rows", ID_TYPES.values(), ids=ID_TYPES)
@pytest.mark.parametrize("of_sets", ID_TYPES.values(), ids=ID_TYPES)
def test_ids_of_any_two_types_match(of_rows, of_sets):
    orders, sets, y = offers(5, 0, first_product=10**9)
    orders["product"], sets["product"] = of_rows(orders["product"]), of_sets(sets["product"])
    # A gap, and a fraction, that come only after the cutoff.
    if of_rows is ID_TYPES["floats"]:
        orders.loc[len(orders)], orders.loc[len(orders)] = [0, 60, np.nan, 1], [0, 60, 0.5, 1]
    store = read_sets(cut(orders, sets))
    encoding = fit_encoding(store, None, Needs())
    matched = [own for own in encoding.statistics if own.kind == "matched"]
    np.testing.assert_array_equal(raw_statistics(encoding, store, matched)[:, 0] > 0, y)


def test_namesakes_that_measure_are_not_matched():
    orders, sets, _ = offers(5, 0, spell=lambda products: products / 8)
    assert fit_encoding(read_sets(cut(orders, sets)), None, Needs()).tables[0].matches == []


@pytest.mark.filterwarnings("ignore:Column .*product' .*like an identifier")
def test_candidates_that_only_one_key_has_are_matched_and_not_stored(monkeypatch):
    path_alone(monkeypatch, "kernel")
    orders, sets, y = offers(60, 0, spell=names)
    for table in (orders, sets):
        table["product"] += " of " + table["key"].astype(str)
    X = cut(orders, sets)
    model = classifier(text_features=None).fit(X[:200], y[:200])
    assert model._model.encoding.features.kinds["category"].levels == [[]]
    assert model.score(X[200:], y[200:]) == 1
    assert column_report(model).loc[["product", "orders.product"], "used"].all()


def without_time(n_keys, seed):
    """The same offers, with no time. Each candidate has a key, and its orders, to itself."""
    orders, sets, y = offers(n_keys, seed, spell=names)
    sets["offer"] = sets.index
    orders = orders.merge(sets[["key", "offer"]]).drop(columns=["key", "at"])
    return group_sets({"orders": orders}, "offer", sets=sets.drop(columns="key")), y


def auc_without_time(model):
    X, y = without_time(50, 1)
    return roc_auc_score(y, model.decision_function(X))


def test_the_kernel_matches_a_candidate_in_a_table_with_no_time(monkeypatch):
    path_alone(monkeypatch, "kernel")
    assert auc_without_time(classifier().fit(*without_time(75, 0))) > 0.95


@pytest.mark.networks_learn
@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.slow
def test_the_networks_match_a_candidate_in_a_table_with_no_time(architecture):
    model = classifier(architecture=architecture, n_estimators=1, max_epochs=8, lr=0.01)
    assert auc_without_time(model.fit(*without_time(150, 0))) > 0.95


@needs_exporter
@pytest.mark.slow
def test_a_candidate_in_a_table_with_no_time_is_matched_after_export(tmp_path):
    # The networks predict alone, and they read both the rows' flags and the statistics.
    model = classifier(num_blocks=0, early_stopping=False).fit(*without_time(150, 0))
    sksets.export_onnx(model, tmp_path / "model.onnx")
    served, (X, _) = sksets.serving.load(tmp_path / "model.onnx"), without_time(50, 1)
    assert auc_without_time(served) > 0.95
    np.testing.assert_allclose(served.decision_function(X), model.decision_function(X), atol=1e-4)


def test_candidates_copy_no_row_and_their_ids_repeat(tmp_path):
    orders, sets, y = offers(20, 0, spell=names)
    X = cut(orders, sets)
    assert read_sets(X).tables[0].n_rows == len(orders) and X.ids[0] == X.ids[3]
    assert X.groups.tolist() == sets["key"].tolist()
    model = classifier().fit(X, y)
    encoded = model._model.encoding.encode(read_sets(X), np.float32)
    assert len(encoded.tables[0].numbers) == len(orders) + 1  # and the null row
    X.save(tmp_path / "sets")
    for other in (SetArray.load(tmp_path / "sets"), pickle.loads(pickle.dumps(X))):
        pd.testing.assert_frame_equal(other.to_frame(), X.to_frame())
        np.testing.assert_allclose(model.predict_proba(other), model.predict_proba(X))
    alone = np.concatenate([model.predict_proba(X[[row]]) for row in range(8)])
    np.testing.assert_allclose(alone, model.predict_proba(X)[:8], atol=1e-9)


def test_two_orders_in_one_second_are_two_sets_but_equal_rows_are_refused():
    orders = pd.DataFrame({"key": 1, "at": [1, 2], "paid": [5.0, 6.0]})
    sets = pd.DataFrame({"key": 1, "cutoff": 3, "id": [2**60, 2**60 + 1], "target": [0, 1]})
    options = {"sets": sets, "target": "target", "time": "at", "cutoff": "cutoff"}
    assert group_sets(orders, "key", **options)[0].sizes.tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"equal in every feature, such as \(1.*drop_duplicates"):
        group_sets(orders, "key", drop="id", **options)


def test_a_shared_name_in_an_unnamed_table_says_to_name_it():
    orders, sets, _ = offers(5, 0)
    with pytest.raises(ValueError, match="name the table"):
        group_sets(orders, "key", sets=sets, time="at", cutoff=50)


@pytest.fixture(scope="module")
def spending():
    """What the key has spent on the candidate."""
    orders, sets, _ = offers(150, 0, spell=names)
    totals = orders.groupby(["key", "product"])["amount"].sum()
    y = totals.reindex(pd.MultiIndex.from_frame(sets), fill_value=0).to_numpy()
    X = cut(orders, sets)
    return regressor().fit(X, y), X, y


def test_the_matching_row_gets_the_credit(spending):
    model, X, y = spending
    position = int(y.argmax())
    (why,) = explain(model, X[[position]])
    rows, frame = why.contributions.dropna(subset="row"), X[[position]].to_frame()
    strongest = frame.loc[rows.loc[rows["effect"].idxmax(), "row"]]
    assert strongest["orders.product"] == strongest["product"]


@needs_exporter
@pytest.mark.slow
def test_candidates_are_served(spending, tmp_path):
    model, X, _ = spending
    sksets.export_onnx(model, tmp_path / "model.onnx")
    served = sksets.serving.load(tmp_path / "model.onnx")
    np.testing.assert_allclose(served.predict(X), model.predict(X), atol=1e-4)
