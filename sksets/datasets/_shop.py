"""A shop's raw event tables, with no labels: those come from cutting them at a date."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state, check_scalar

_OPENING, _DAYS = pd.Timestamp("2023-01-01"), 731
_TYPICAL_AMOUNT = {"books": 18, "clothes": 45, "electronics": 160, "groceries": 28}


def make_shop(
    n_customers: int = 1000, *, random_state: Any = None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Generate a shop's orders, support tickets and customers over 2023 and 2024.

    Each customer orders at a rate of their own until they leave. Many leave after a ticket that
    was not solved, and the others in time, sooner on the basic plan.

    Parameters
    ----------
    n_customers : int, default=1000
        The number of customers.
    random_state : int or RandomState, default=None
        Seeds the generator.

    Returns
    -------
    orders : DataFrame
        ``customer``, ``at``, ``category`` and ``amount``, in time order.
    tickets : DataFrame
        ``customer``, ``at``, ``topic`` and ``solved``, in time order.
    customers : DataFrame
        ``customer``, ``plan`` and ``joined``.

    Examples
    --------
    >>> from sksets.datasets import make_shop
    >>> orders, tickets, customers = make_shop(100, random_state=0)
    >>> list(tickets)
    ['customer', 'at', 'topic', 'solved']
    """
    check_scalar(n_customers, "n_customers", Integral, min_val=1)
    rng = check_random_state(random_state)
    names = np.array([f"C{number:05d}" for number in range(n_customers)])
    plan = rng.choice(["basic", "plus"], n_customers, p=[0.7, 0.3])
    joined = rng.uniform(0, _DAYS - 60, n_customers)
    leaves = joined + rng.exponential(np.where(plan == "plus", 2000, 700))

    def events(per_day: Any) -> tuple[np.ndarray, np.ndarray]:
        """Whose each event is and its day, had nobody left."""
        owners = np.arange(n_customers).repeat(rng.poisson(per_day * (_DAYS - joined)))
        return owners, rng.uniform(joined[owners], _DAYS)

    def table(owners: np.ndarray, days: np.ndarray, **columns: Any) -> pd.DataFrame:
        at = _OPENING + pd.to_timedelta((days * 1440).astype(int), unit="min")
        rows = pd.DataFrame({"customer": names[owners], "at": at, **columns})
        return rows[days <= leaves[owners]].sort_values("at", kind="stable", ignore_index=True)

    owners, days = events(1 / 120)
    solved = rng.uniform(size=len(days)) < 0.7
    last_straw = ~solved & (rng.uniform(size=len(days)) < 0.7)
    np.minimum.at(leaves, owners[last_straw], days[last_straw])
    topic = rng.choice(["billing", "delivery", "return"], len(days))
    tickets = table(owners, days, topic=topic, solved=solved)

    owners, days = events(rng.gamma(3, 1 / 75, n_customers))
    category = rng.choice(list(_TYPICAL_AMOUNT), len(days))
    amount = [_TYPICAL_AMOUNT[name] for name in category] * rng.lognormal(0, 0.6, len(days))
    orders = table(owners, days, category=category, amount=amount.round(2))
    since = _OPENING + pd.to_timedelta(joined.astype(int), unit="D")
    return orders, tickets, pd.DataFrame({"customer": names, "plan": plan, "joined": since})
