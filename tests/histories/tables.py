"""Small event tables, and the plain filter that sets are compared with."""

from importlib import import_module

import numpy as np
import pandas as pd

from sksets import group_sets

# They are imported on use, since the hardware tests run without them.
LIBRARIES = {
    "pandas": lambda table: table,
    "polars": lambda table: import_module("polars").from_pandas(table),
    "pyarrow": lambda table: import_module("pyarrow").Table.from_pandas(
        table, preserve_index=False
    ),
}
CLOCKS = {
    "naive": lambda days: pd.to_datetime(np.asarray(days) + 19_000, unit="D"),
    "zoned": lambda days: CLOCKS["naive"](days).tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "integers": lambda days: np.asarray(days, np.int16),
    "floats": lambda days: np.asarray(days, float),
}
TIME = {"orders": "at", "tickets": "opened", "cards": None}


def length(days, clock):
    return f"{days}D" if clock in ("naive", "zoned") else days


def shop(n_keys=12, clock="naive", seed=0, cutoffs=(10, 25, 40), n_rows=8):
    """Two tables with times, many of them tied, one without, and a set per key and cutoff."""
    rng, at = np.random.default_rng(seed), CLOCKS[clock]

    def table(n, **columns):
        return pd.DataFrame({"key": rng.integers(n_keys + 1, size=n), **columns})

    n, m = n_rows * n_keys, 2 * n_keys
    amount = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    tables = {
        "orders": table(n, at=at(rng.integers(50, size=n)), amount=amount),
        "tickets": table(m, opened=at(rng.integers(50, size=m)), topic=rng.choice(list("abc"), m)),
        "cards": table(n_keys, limit=rng.normal(size=n_keys)),
    }
    sets = pd.DataFrame(
        {"key": np.tile(np.arange(n_keys), len(cutoffs)), "cutoff": at(np.repeat(cutoffs, n_keys))}
    )
    sets = sets.assign(plan=rng.choice(["basic", "plus"], len(sets)), target=sets.index % 2)
    return tables, sets.sample(frac=1, random_state=seed, ignore_index=True)


def group(tables, sets, **options):
    options = {"time": TIME, "cutoff": "cutoff", "target": "target"} | options
    return group_sets(tables, "key", sets=sets, **options)


def visible(table, time, key, cutoff, window=None):
    """The rows of one set, in order."""
    rows = table[table["key"] == key]
    if time is None:
        return rows
    rows = rows[rows[time] < cutoff]
    if window is not None:
        rows = rows[
            rows[time] >= cutoff - (pd.Timedelta(window) if type(window) is str else window)
        ]
    return rows.sort_values(time, kind="stable")


OFFER_KEYS = {"bought": "customer", "sold": "product", "products": "product"}
OFFER_TIMES = {"bought": "at", "sold": "at", "products": None}


def offers():
    """Sales under two keys, a look-up table, and offers, some of no product or a new one.

    Stored fixtures are compared with these, so they must not change.
    """
    j, names = np.arange(40), np.array(["tea", "jam", "rye", "new", None])
    sales = pd.DataFrame({"customer": j % 5, "product": names[j % 3], "at": j * 7 % 40})
    sales["amount"] = j / 4
    products = pd.DataFrame({"product": names[:3], "price": [2.5, 4.0, 1.0]})
    j = np.arange(18)
    sets = pd.DataFrame({"customer": j % 3, "product": names[j % 5], "day": 10 + j // 6 * 10})
    return {"bought": sales, "sold": sales, "products": products}, sets.assign(
        discount=(j + 1) / 50
    )


def group_offers(tables, sets, **options):
    options = {"by": OFFER_KEYS, "time": OFFER_TIMES, "cutoff": "day"} | options
    return group_sets(tables, sets=sets, **options)
