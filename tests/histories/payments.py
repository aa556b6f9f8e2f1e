"""Payments, each seen with the histories of its card, its shop and its town."""

import numpy as np
import pandas as pd

from sksets import group_sets

N_DAYS = 150
N_KEYS = {"card": 60, "shop": 12, "town": 4}
BY = {"cards": "card", "shops": "shop", "towns": "town"}
WINDOWS = {"shops": 30, "towns": 10}


def events(rng, key, n):
    """Days are whole, so that many rows tie with each other and with cutoffs."""
    rows = pd.DataFrame({key: rng.integers(N_KEYS[key], size=n)})
    rows["at"] = rng.integers(N_DAYS, size=n)
    rows["amount"] = rng.normal(size=n)
    rows["article"] = [f"a{j}" for j in rng.integers(40, size=n)]
    if key == "card":  # which is matched with the payment's shop
        rows["shop"] = rng.integers(N_KEYS["shop"], size=n)
    return rows


def payments(n_sets=400, seed=0):
    """The tables, and the sets. Their `risk` adds up the mean amounts that they see."""
    rng = np.random.default_rng(seed)
    tables = {name: events(rng, key, 600) for name, key in BY.items()}
    sets = pd.DataFrame({key: rng.integers(n, size=n_sets) for key, n in N_KEYS.items()})
    sets["cutoff"] = rng.integers(20, N_DAYS, size=n_sets)
    sets = sets.drop_duplicates().sort_values("cutoff", ignore_index=True)
    risk = 0
    for name, rows in tables.items():
        seen = is_seen(name, rows, sets)
        risk = risk + seen @ rows["amount"].to_numpy() / seen.sum(1).clip(1)
    return tables, sets, risk


def is_seen(name, rows, sets):
    """(n_sets, n_rows)"""
    ages = sets[["cutoff"]].to_numpy() - rows["at"].to_numpy()
    has_key = sets[[BY[name]]].to_numpy() == rows[BY[name]].to_numpy()
    return has_key & (ages > 0) & (ages <= WINDOWS.get(name, np.inf))


def linked(tables, sets, **options):
    options = {"time": "at", "cutoff": "cutoff", "window": WINDOWS} | options
    return group_sets(tables, BY, sets=sets, **options)
