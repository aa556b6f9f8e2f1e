"""A shop's orders and customers, as two tables of mixed columns."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import check_random_state, check_scalar

from sksets._data import DAY, group_sets

_TODAY = np.datetime64("2025-01-01T00:00", "us")
_TYPICAL_AMOUNT = {"books": 18, "clothes": 45, "electronics": 160, "garden": 35, "groceries": 28}


def make_orders(
    n_customers: int = 2000, *, as_tables: bool = False, random_state: Any = None
) -> tuple[Any, Any]:
    """Generate customers with a year of orders each, and whether they then left.

    A customer is likelier to leave after a recent order that was slow to arrive, after returning
    electronics, and after a long silence, unless on the premium plan. The first two depend on
    several columns of one order, which per-column statistics cannot see. Some customers have no
    orders, and some values are missing.

    Parameters
    ----------
    n_customers : int, default=2000
        The number of sets.
    as_tables : bool, default=False
        Return the two pandas tables that :func:`~sksets.group_sets` takes.
    random_state : int or RandomState, default=None
        Seeds the generator.

    Returns
    -------
    X : SetArray
        The orders (``ordered_at``, ``category``, ``amount``, ``delivery_days``, ``returned``,
        ``rating``), with the set-level features ``plan``, ``age`` and ``joined``. With
        ``as_tables``, the table ``orders``, in time order and keyed by ``customer``.
    y : ndarray of shape (n_customers,)
        1 for a customer who left. With ``as_tables``, the table ``customers``, keyed by
        ``customer``, with the set-level features and ``churned``.

    Examples
    --------
    >>> from sksets import group_sets
    >>> from sksets.datasets import make_orders
    >>> orders, customers = make_orders(100, as_tables=True, random_state=0)
    >>> X, y = group_sets(orders, by="customer", sets=customers, target="churned")
    >>> X.shape
    (100, 9)
    """
    check_scalar(n_customers, "n_customers", Integral, min_val=1)
    rng = check_random_state(random_state)
    customers = _draw_customers(rng, n_customers)
    owners = np.repeat(np.arange(n_customers), rng.negative_binomial(3, 0.27, n_customers))
    orders = _draw_orders(rng, customers["customer"].to_numpy()[owners])
    risk = _churn_risk(orders, owners, customers)
    customers["churned"] = (rng.uniform(size=n_customers) < risk).astype(np.int64)
    orders = orders.sort_values("ordered_at", kind="stable", ignore_index=True)
    if as_tables:
        return orders, customers
    return group_sets(orders, by="customer", sets=customers, target="churned")


def _days_ago(days: np.ndarray, unit: str) -> np.ndarray:
    moments = _TODAY - (days * DAY).astype("timedelta64[s]")
    return moments.astype(f"datetime64[{unit}]").astype(_TODAY.dtype)


def _with_gaps(rng: np.random.RandomState, values: np.ndarray, share: float) -> np.ndarray:
    return np.where(rng.uniform(size=len(values)) < share, np.nan, values)


def _draw_customers(rng: np.random.RandomState, n: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "customer": [f"C{number:05d}" for number in range(n)],
            "plan": rng.choice(["basic", "plus", "premium"], n, p=[0.55, 0.25, 0.2]),
            "age": _with_gaps(rng, np.round(18 + rng.gamma(4, 6, n)), 0.1),
            "joined": _days_ago(rng.uniform(366, 2000, n), "D"),
        }
    )


def _draw_orders(rng: np.random.RandomState, customer: np.ndarray) -> pd.DataFrame:
    n = len(customer)
    category = rng.randint(len(_TYPICAL_AMOUNT), size=n)
    typical = np.array(list(_TYPICAL_AMOUNT.values()))[category]
    delayed = rng.uniform(size=n) < 0.12
    returned = rng.uniform(size=n) < 0.12
    rating = np.clip(np.round(rng.normal(4.2 - 0.6 * delayed - 0.6 * returned, 0.9)), 1, 5)
    return pd.DataFrame(
        {
            "customer": customer,
            "ordered_at": _days_ago(rng.uniform(0, 365, n), "m"),
            "category": np.array(list(_TYPICAL_AMOUNT))[category],
            "amount": np.round(typical * rng.lognormal(0, 0.6, n), 2),
            "delivery_days": np.where(delayed, rng.randint(8, 21, n), rng.randint(1, 6, n)),
            "returned": returned,
            "rating": _with_gaps(rng, rating, 0.4),
        }
    )


def _churn_risk(orders: pd.DataFrame, owners: np.ndarray, customers: pd.DataFrame) -> np.ndarray:
    def has_order(condition: Any) -> np.ndarray:
        return np.bincount(owners[np.asarray(condition)], minlength=len(customers)) > 0

    age = (_TODAY - orders["ordered_at"].to_numpy()) / np.timedelta64(1, "D")
    let_down = has_order((age < 90) & (orders["delivery_days"] > 7))
    sent_back = has_order(orders["returned"] & (orders["category"] == "electronics"))
    drifted = ~has_order(age < 120) & (customers["plan"] != "premium").to_numpy()
    return expit(-3.5 + 5.5 * let_down + 5.0 * sent_back + 4.5 * drifted)
