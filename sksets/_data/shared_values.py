"""Values that a model may store, because several keys have them or none does.

A *key* is whom a set is about: its group if there are groups, and else the set itself.
"""

import math

import numpy as np
import pandas as pd

# Keys with many rows get a finer grid, since one column may then hold the readings of many sensors.
_MAX_ORDERS = 32
_MAX_PLACES, _KEYS_PER_PLACE = 16, 3  # in an order. Sixteen keep a column's shape


def is_lone(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether each value is one key's own."""
    distinct, _ = pd.factorize(values, use_na_sentinel=False)
    holders = np.empty_like(keys)
    holders[distinct] = keys  # any one of the keys that have each value
    return np.bincount(distinct, keys != holders[distinct])[distinct] == 0


def shared_grid(values: np.ndarray, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ascending numbers that span a column, or just NaN if under two keys have a value.

    The keys are ordered by their lowest value, by their highest, and by some in between. So a
    value that is rare within each key, as a sign of fraud is, still has a number near it. At a few
    places in each order, the grid takes a point between two neighbouring keys. If their values are
    equal, they share that point, and otherwise nobody has it. The outermost keys are left out.
    """
    order = np.lexsort((values, keys))
    order = order[~np.isnan(values[order])]
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    if len(starts) < 2:
        return np.array([np.nan])
    n_places = np.clip(len(starts) // _KEYS_PER_PLACE, 1, _MAX_PLACES)
    n_orders = min(math.ceil(counts.mean()), _MAX_ORDERS)
    ranks = np.outer(np.linspace(0, 1, n_orders), counts - 1).round().astype(int)
    ordered = np.sort(values[order][starts + ranks])  # (n_orders, n_keys)
    places = np.linspace(1, len(starts) - 3, n_places).astype(int).clip(0, len(starts) - 2)
    below, above = ordered[:, places], ordered[:, places + 1]
    return np.unique(below + rng.uniform(0.25, 0.75, below.shape) * (above - below))


def rounded_to(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The nearest number of a grid. NaN stays."""
    nearest = grid[(grid[:-1] / 2 + grid[1:] / 2).searchsorted(values)]
    return np.where(np.isnan(values), np.nan, nearest)


def typical_value(
    values: np.ndarray, weights: np.ndarray, keys: np.ndarray, of_shares: bool = False
) -> float:
    """The weighted median, or of shares the mean. It is NaN if under two keys have a value.

    A median that is one key's own value moves halfway to the nearest of another key.
    """
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]  # NaN sorts last
    values, weights, keys = values[order], weights[order], keys[order]
    if (keys == keys[:1]).all():
        return np.nan
    if of_shares:
        return float(np.average(values, weights=weights))
    reached = weights.cumsum()
    median = values[[reached.searchsorted(reached[-1] / 2, s) for s in ("left", "right")]].mean()
    holders = keys[values == median]
    others = values[keys != holders[0]] if len(holders) else np.array([median])
    return float(median + others[np.abs(others - median).argmin()]) / 2
