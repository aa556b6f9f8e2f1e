import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sksets import group_sets
from sksets.datasets import (
    load_digit_points,
    make_key_element,
    make_max_regression,
    make_orders,
    make_shop,
)
from sksets.preprocessing import SetStatistics
from tests.data.contents import fingerprints


@pytest.mark.parametrize(
    "make", [load_digit_points, make_key_element, make_max_regression, make_orders]
)
def test_the_seed_decides_the_data(make):
    (X, y), (same, same_y), (other, _) = (make(random_state=seed) for seed in (0, 0, 1))
    assert len(X) == len(y)
    np.testing.assert_array_equal(y, same_y)
    np.testing.assert_array_equal(fingerprints(X), fingerprints(same))
    assert (fingerprints(X) != fingerprints(other)).any()


def test_digit_points_redraw_their_images():
    digits = load_digits()
    X, y = load_digit_points(random_state=0)
    points = X.to_frame().astype(int)
    images = np.zeros_like(digits.images)
    images[points["image"], 7 - points["y"], points["x"]] = points["intensity"]
    np.testing.assert_array_equal(images, digits.images)
    np.testing.assert_array_equal(y, digits.target[X.ids])
    assert X._store.dtype_at("auto") is np.float32


def test_the_target_is_the_largest_element():
    X, y = make_max_regression(50, random_state=0)
    assert y.tolist() == [values.max() for values in X]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_key_element_alone_decides_the_class(n_classes):
    X, y, positions = make_key_element(
        300, n_classes=n_classes, return_positions=True, random_state=0
    )
    assert (X.sizes.min(), X.sizes.max()) == (5, 50)
    for values, label, position in zip(X, y, positions, strict=True):
        column = label - (n_classes == 2)
        assert np.argwhere(values > 4.8).tolist() == ([[position, column]] if column >= 0 else [])


def test_orders_have_gaps_empty_sets_and_a_signal():
    orders, customers = make_orders(800, as_tables=True, random_state=0)
    X, y = make_orders(800, random_state=0)
    regrouped, _ = group_sets(orders, by="customer", sets=customers, target="churned")
    np.testing.assert_array_equal(fingerprints(regrouped), fingerprints(X))
    assert X.sizes.min() == 0
    assert orders["rating"].isna().any()
    model = make_pipeline(SetStatistics(), HistGradientBoostingClassifier(max_iter=20))
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc").mean() > 0.65


@pytest.mark.parametrize("options", [{"n_classes": 5}, {"max_size": 4}, {"n_sets": 0}])
def test_impossible_requests_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_key_element(**options)


def test_the_shop_is_seeded_and_unsolved_tickets_drive_customers_away():
    orders, tickets, customers = make_shop(500, random_state=0)
    assert orders.equals(make_shop(500, random_state=0)[0])
    assert (orders.merge(customers).eval("at >= joined")).all()
    last_order = tickets["customer"].map(orders.groupby("customer")["at"].max())
    returned = (last_order > tickets["at"]).groupby(tickets["solved"]).mean()
    assert returned[True] > 2 * returned[False]
