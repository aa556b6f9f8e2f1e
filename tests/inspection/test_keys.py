"""Explanations under several keys: a matched key, a shared look-up table and a long history."""

import numpy as np
import pandas as pd
import pytest

from sksets import group_sets
from sksets.inspection import (
    _thinning,
    column_report,
    drift_report,
    element_importance,
    explain,
    feature_importance,
)
from tests.small import regressor


@pytest.fixture(scope="module")
def offers():
    """The target is how often a customer has bought the product that is offered."""
    rng, n = np.random.default_rng(0), 400
    names = np.array(["Tea", "Jam", "Rice", "Eggs", "Milk"])
    orders = pd.DataFrame({"customer": np.arange(n).repeat(6), "at": np.tile(range(6), n)})
    orders = orders.assign(product=rng.choice(names, 6 * n), amount=rng.normal(size=6 * n))
    products = pd.DataFrame({"product": names, "price": rng.normal(size=5)})
    sets = pd.DataFrame({"customer": range(n), "product": rng.choice(names, n), "cutoff": 6})
    sets["age"] = rng.normal(size=n)
    is_match = orders["product"].to_numpy().reshape(n, 6) == sets[["product"]].to_numpy()
    X = group_sets(
        {"orders": orders, "products": products},
        {"orders": "customer", "products": "product"},
        sets=sets,
        time={"orders": "at", "products": None},
        cutoff="cutoff",
    )
    y = is_match.sum(1).astype(float)
    return regressor(max_epochs=0).fit(X, y), X, y, is_match


def adds_up(why):
    return why.base + why.contributions["effect"].sum() == pytest.approx(why.prediction)


def test_a_match_is_credited_to_its_column(offers):
    model, X, y, _ = offers
    (why,) = explain(model, X[[y.argmax()]], by="column")
    effects = why.contributions.set_index("column")["effect"]
    assert adds_up(why) and why.prediction - why.base > 2
    assert effects["orders.product"] > 0.7 * (why.prediction - why.base)


def test_a_match_is_credited_to_its_rows(offers):
    model, X, y, is_match = offers
    chosen = np.flatnonzero(y == 3)[0]
    (why,) = explain(model, X[[chosen]])
    (removals,) = element_importance(model, X[[chosen]])
    assert adds_up(why)
    for effects in (why.contributions["effect"].to_numpy()[:6], removals[:6]):
        assert effects[is_match[chosen]].min() > effects[~is_match[chosen]].max() + 0.2


def test_the_reports_have_a_row_for_each_column_and_none_for_a_key(offers):
    model, X, y, _ = offers
    importance = feature_importance(model, X[:60], y[:60], n_repeats=1, random_state=0)
    assert importance.index[0] == "orders.product"
    assert set(column_report(model, X).index) == set(importance.index)
    assert drift_report(model, X)["distance"].max() < 0.1


def test_the_old_rows_of_a_long_history_count_with_its_size(offers, monkeypatch):
    model, X, y, is_match = offers
    monkeypatch.setattr(_thinning, "_MAX_HISTORY", 3)
    chosen = np.flatnonzero(is_match[:, :3].sum(1) == y.clip(2))[0]  # two or more, and all old
    (why,) = explain(model, X[[chosen]])
    effects = why.contributions.set_index("label")["effect"]
    assert adds_up(why) and not effects[:3].any() and effects[3:6].all()
    assert effects.idxmax().startswith("number of rows in orders")
