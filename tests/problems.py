"""Problems that several parts of the model are each tested on."""

import numpy as np
import pandas as pd

from sksets import group_sets
from tests.small import sets_of_sizes

KINDS = np.arange(120) % 2


def bags(kinds, seed=0):
    """In sets of kind 1 or more, three elements lie far out, but in no single column."""
    rng = np.random.default_rng(seed)
    directions = np.random.default_rng(0).choice([-1.0, 1.0], (3, 24))
    X = [rng.standard_normal((rng.integers(70, 120), 24), np.float32) for _ in kinds]
    for elements, kind in zip(X, kinds, strict=True):
        elements += rng.normal(0, 0.3, 24)
        elements[:3] += 1.6 * directions[kind] * (kind > 0)
    return X


def baskets(n_sets, n_products, size=8, seed=0):
    """The rows, and the sum of each basket's values."""
    products = np.random.default_rng(seed).integers(n_products, size=(n_sets, size))
    rows = pd.DataFrame(
        {"key": np.arange(n_sets).repeat(size), "t": np.arange(products.size) % size}
    )
    values = np.random.default_rng(0).normal(size=n_products)
    return rows.assign(product=[f"p{j}" for j in products.flat]), values[products].sum(1)


def outputs_of_any_scale():
    """Sets, two positive targets of about unit size, and a scale for each."""
    X = sets_of_sizes([3] * 300)
    unit = np.exp([elements.mean(0)[:2] for elements in X], dtype=float)
    return X, unit, np.array([1e-100, 1e200])


def _keyed(n_sets, size, **columns):
    return pd.DataFrame({"key": np.arange(n_sets).repeat(size), **columns})


def _flag_xor_rare_element(rng, n):
    flag, present = rng.random((2, n)) < 0.5
    items = rng.choice(list("abcdefgh"), (n, 5))
    items[present, 0] = "z"
    sets = pd.DataFrame({"key": range(n), "flag": flag})
    return group_sets(_keyed(n, 5, item=items.ravel()), "key", sets=sets), flag ^ present


def _any_value_missing(rng, n):
    X, y = rng.normal(size=(n, 5, 2)), rng.random(n) < 0.5
    X[y, 0, rng.integers(2, size=y.sum())] = np.nan
    return X, y


def _short_span_of_dates(rng, n):
    y = rng.random(n) < 0.5
    days = rng.integers(9000, size=(n, 1)) + np.where(y, 1, 5)[:, None] * np.arange(3)
    return group_sets(_keyed(n, 3, day=pd.to_datetime(days.ravel(), unit="D")), "key"), y


def _value_within_its_category(rng, n):
    z = rng.normal(size=(n, 2))
    table = _keyed(n, 2, name=["acidity", "count"] * n, value=([7, 1e6] + z * [1e-3, 1e5]).ravel())
    # Not its sign, which a random projection can tell.
    return group_sets(table, "key"), np.abs(z[:, 0]) > 0.7


def _low_end_of_a_skewed_column(rng, n):
    z = rng.normal(size=(n, 2, 1))
    return np.exp(8 * z), z.min((1, 2)) < -0.6


COLUMNS = [
    _flag_xor_rare_element,
    _any_value_missing,
    _short_span_of_dates,
    _value_within_its_category,
    _low_end_of_a_skewed_column,
]


def clusters(n_sets, seed=0, sizes=(4, 9), n_axes=3):
    """Points of two kinds, each set anywhere, and the energy of pairs that repel or attract."""
    rng, X, y = np.random.default_rng(seed), [], []
    for size in rng.integers(*sizes, n_sets):
        points = rng.normal(size=(size, n_axes)) + rng.normal(0, 5, n_axes)
        signs = rng.choice([-1, 1], size)
        first, second = np.triu_indices(size, 1)
        squares = np.square(points[first] - points[second]).sum(1)
        y.append((signs[first] * signs[second]) @ np.exp(-squares / 2))
        frame = pd.DataFrame(points, columns=list("xyzuvw"[:n_axes]))
        X.append(frame.assign(kind=np.where(signs > 0, "plus", "minus")))
    return X, np.array(y)


def lives(n_sets, seed=0, crossing=False):
    """Sets, their events and durations with 70% censored, and a function for their true curves.

    The mean of the first column raises the hazard. With `crossing`, it decides whether the hazard
    is high early or late.
    """
    rng = np.random.default_rng(seed)
    X = [rng.normal(size=(size, 3)) for size in rng.integers(2, 9, n_sets)]
    signal = np.array([one[:, 0].mean() for one in X])[:, None]
    rate, power = 0.42 * np.exp(1.8 * signal), 1.0
    if crossing:
        rate, power = np.where(signal > 0, 0.35, 0.85), np.where(signal > 0, 0.4, 3.0)
    durations = ((rng.exponential(size=(n_sets, 1)) / rate) ** (1 / power))[:, 0]
    followed = rng.uniform(0.2, 1.6, n_sets).clip(max=1)
    y = np.column_stack([durations <= followed, np.minimum(durations, followed)])
    return X, y, lambda times: np.exp(-rate * times**power)
