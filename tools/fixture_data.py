"""Small problems, each of which reaches many branches of an encoding.

A model is fitted on the sample of one seed, and stored with its predictions for that of another. On
a training set, the distance to the kernel's own anchor would be rounding error, which differs
between processors. For the same reason all numbers are float64.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import sksets

_START = pd.Timestamp("2024-01-01")
_UNITS = {"pulse": 70.0, "sugar": 5.0, "weight": 900.0}  # far apart, so each gets its own scale


class Sample(NamedTuple):
    X: Any
    score: Any  # of about unit scale. Each model's target is made from it


def visits(n_sets: int, seed: int, *, has_groups: bool = False, stretch: int = 1) -> Sample:
    """One table in long format, with dates, gaps, repeated rows and an empty set.

    The score is a mean, so a model limits the sizes that it sees. `stretch` multiplies the sizes of
    some sets, which then pass that limit.
    """
    rng = np.random.default_rng(seed)
    sizes = rng.integers(3, 10, n_sets)
    sizes[::5] *= stretch
    sizes[1] = 0
    health = rng.normal(size=n_sets)
    rows = _measurements(rng, sizes, health)
    rows["taken"] = _dates(rng, len(rows))
    rows = pd.concat([rows, rows[::12]])
    sets = _people(rng, n_sets)
    options = {}
    if has_groups:
        sets["clinic"] = sets["key"] // 3
        options["groups"] = "clinic"
    X = sksets.group_sets(rows, "key", sets=sets, **options)
    return Sample(X, health + 0.5 * (sets["plan"] == "plus").to_numpy())


def slides(n_sets: int, seed: int) -> Sample:
    """Large sets in two tables with no times, with a rare cell, many genes, vectors and text."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(62, 72, n_sets)
    cells = pd.DataFrame({"key": np.arange(n_sets).repeat(sizes)})
    has_rare_cell = np.arange(n_sets) % 2
    shapes = rng.normal(size=(len(cells), 3))
    shapes[sizes.cumsum() - 1] += 5 * has_rare_cell[:, None]
    cells["shape"] = list(shapes.round(3))
    # A table's columns share the levels that the statistics count. With 16 categories each gets
    # 128, so that 140 genes are items.
    cells["gene"] = _levels(rng, "g", 140, len(cells))
    for j in range(15):
        cells[f"stain {j}"] = _levels(rng, "s", 2, len(cells))
    sets = pd.DataFrame({"key": range(n_sets), "lab": _levels(rng, "l", 2, n_sets)})

    is_urgent = np.arange(n_sets) // 2 % 2
    first_words = np.where(is_urgent, "urgent", rng.choice(["skin", "lung"], n_sets))
    last_words = rng.choice(["biopsy", "smear", "section", "sample"], n_sets)
    sets["note"] = [f"{first} {last}" for first, last in zip(first_words, last_words, strict=True)]
    health = rng.normal(size=n_sets)
    tests = _measurements(rng, rng.integers(0, 5, n_sets), health)
    X = sksets.group_sets({"cells": cells, "tests": tests}, "key", sets=sets)
    return Sample(X, 2 * has_rare_cell + is_urgent + 0.2 * health - 1.5)


def ledgers(n_keys: int, seed: int) -> Sample:
    """Histories at two cutoffs: orders of many products, and two tables in long format.

    One of those has no time. Any table may be empty for a key.
    """
    rng = np.random.default_rng(seed)
    health, is_fan = rng.normal(size=n_keys), np.arange(n_keys) % 2
    orders = _orders(rng, is_fan)
    orders["amount"] = _with_gaps(rng, rng.lognormal(0, 1.5, len(orders)).round(2))
    orders["seen"] = orders["at"] - pd.to_timedelta(rng.integers(30, size=len(orders)), unit="D")
    readings = _measurements(rng, rng.integers(0, 7, n_keys), health)
    readings["at"] = _dates(rng, len(readings))
    limits = _measurements(rng, rng.integers(0, 4, n_keys), health)

    people = _people(rng, n_keys)
    sets = pd.concat([people.assign(cutoff=_START + pd.Timedelta(days=d)) for d in (250, 365)])
    X = sksets.group_sets(
        {"orders": orders, "readings": readings, "limits": limits},
        "key",
        sets=sets,
        time={"orders": "at", "readings": "at", "limits": None},
        cutoff="cutoff",
    )
    return Sample(X, (2 * is_fan + 0.4 * health - 1)[sets["key"]])


def baskets(n_keys: int, seed: int) -> Sample:
    """Candidate products, matched with the orders and with a wish list that has no time."""
    rng = np.random.default_rng(seed)
    is_fan = np.arange(n_keys) % 2
    orders = _orders(rng, is_fan)
    orders["quantity"] = _with_gaps(rng, rng.integers(1, 5, len(orders)))
    is_wished = (orders["product"] == "hit") | (rng.random(len(orders)) < 0.3)
    wishes = orders.loc[is_wished, ["key", "product"]]

    # Each key is offered a product that it has bought, and a random one.
    bought = orders.groupby("key", as_index=False)["product"].last()
    random = pd.DataFrame({"key": range(n_keys), "product": _levels(rng, "p", 30, n_keys)})
    sets = pd.concat([bought, random]).drop_duplicates().sort_values("key", kind="stable")
    X = sksets.group_sets(
        {"orders": orders, "wishes": wishes},
        "key",
        sets=sets,
        time={"orders": "at", "wishes": None},
        cutoff=_START + pd.Timedelta(days=365),
    )
    pairs = pd.MultiIndex.from_frame(sets)
    was_bought = pairs.isin(pd.MultiIndex.from_frame(orders[["key", "product"]]))
    is_cheap = sets["product"].str.endswith(tuple("02468")).to_numpy()  # for the item path
    return Sample(X, was_bought + 1.5 * is_fan[sets["key"]] + 1.5 * is_cheap - 2.2)


def parcels(n_sets: int, seed: int) -> Sample:
    """Three keys, one of them busy and with a window, and two matched with a column."""
    rng = np.random.default_rng(seed)
    n_keys = {"key": n_sets // 2, "depot": 3, "product": 8}

    def draw(count: int) -> pd.DataFrame:
        keys = {name: rng.integers(n, size=count) for name, n in n_keys.items()}
        return pd.DataFrame(keys | {"at": _dates(rng, count)})

    rows, sets = draw(8 * n_sets), draw(n_sets).rename(columns={"at": "cutoff"})
    rows["days"] = (rows["depot"] + rows["key"] % 2 + rng.normal(size=len(rows))).round(2)
    rows["van"] = _levels(rng, "v", 3, len(rows))
    by = {"sent": "key", "handled": "depot", "sold": "product"}
    tables = {name: rows[[key, "at", "days", "van"]] for name, key in by.items()}
    tables["sent"] = tables["sold"] = rows.drop(columns="depot")
    window = {"handled": "60D"}
    X = sksets.group_sets(tables, by, sets=sets, time="at", cutoff="cutoff", window=window)
    return Sample(X, (sets["depot"] + sets["key"] % 2 - 1.5).to_numpy())


def streams(n_keys: int, seed: int) -> Sample:
    """Long histories with numbers for times and no cutoffs, beside a table of wide vectors."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(64, 72, n_keys)
    events = pd.DataFrame({"key": np.arange(n_keys).repeat(sizes)})
    events["at"] = rng.integers(200, size=len(events)) / 2  # some rows share a time
    events["port"] = _levels(rng, "p", 2, len(events))
    has_spike = np.arange(n_keys) % 2
    loads = rng.normal(size=len(events))
    loads[sizes.cumsum() - 1] += 7 * has_spike
    events["load"] = loads.round(3)
    photos = pd.DataFrame({"key": np.arange(n_keys).repeat(rng.integers(0, 3, n_keys))})
    photos["vector"] = list(rng.normal(size=(len(photos), 33)).round(2))

    sets = _people(rng, n_keys)[["key", "age", "plan"]]
    tables, time = {"events": events, "photos": photos}, {"events": "at", "photos": None}
    X = sksets.group_sets(tables, "key", sets=sets, time=time)
    return Sample(X, 2 * has_spike + 0.5 * (sets["plan"] == "plus").to_numpy() - 1.2)


def sheets(n_sets: int, seed: int, *, largest: int) -> Sample:
    """A table as a spreadsheet saves it. The score is a plain sum."""
    rng = np.random.default_rng(seed)
    key = np.arange(n_sets).repeat(rng.integers(1, largest + 1, n_sets))
    amounts, is_book = rng.uniform(500, 2000, len(key)), rng.random(len(key)) < 0.5
    books = rng.choice(["Books", "BOOKS", "books "], len(key))
    rows = pd.DataFrame(
        {
            "Unnamed: 0": range(len(key)),
            "key": key,
            "amount": [f"{amount:,.2f} kg" for amount in amounts],
            "day": _dates(rng, len(key)).strftime("%d/%m/%Y"),
            "gift": rng.choice(["yes", "no", "n/a"], len(key)),
            "kind": np.where(is_book, books, rng.choice(["007", "008"], len(key))),
        }
    )
    return Sample(sksets.group_sets(rows, "key"), np.bincount(key, amounts / 3000 + is_book / 4))


def points(n_sets: int, seed: int, *, largest: int) -> Sample:
    """A long table of points, with a score for each. The last set has `largest` of them."""
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.integers(2, 7, n_sets - 1), largest)
    key = np.arange(n_sets).repeat(sizes)
    # Many decimals, so that no two neighbours are equally near.
    rows = pd.DataFrame(rng.normal(size=(len(key), 2)).round(5), columns=["x", "y"])
    rows["key"] = key
    rows["kind"] = rng.choice(["bus", "car", "rail"], len(rows))
    rows["price"] = _with_gaps(rng, rng.lognormal(size=len(rows)).round(2))
    # The slope in x depends on the kind, which a linear model learns from their product.
    offsets = rows["x"] - rows.groupby("key")["x"].transform("mean")
    score = offsets * np.where(rows["kind"] == "car", 1.5, 0.5) + 0.5 * np.sin(2 * rows["y"])
    return Sample(rows, score.to_numpy())


def trips(n_sets: int, seed: int) -> Sample:
    """The same points as sets with set-level features, and an array of scores for each set."""
    rows, score = points(n_sets, seed, largest=6)
    X = sksets.group_sets(rows, "key", sets=_people(np.random.default_rng(seed), n_sets))
    return Sample(X, np.split(score, X.sizes.cumsum()[:-1]))


def _measurements(rng: np.random.Generator, sizes: np.ndarray, health: np.ndarray) -> pd.DataFrame:
    """In long format: a name, and a value that follows the key's health."""
    key = np.arange(len(sizes)).repeat(sizes)
    names = pd.Series(rng.choice(list(_UNITS), len(key)))
    values = names.map(_UNITS) * (1 + 0.1 * health[key] + 0.03 * rng.normal(size=len(key)))
    return pd.DataFrame({"key": key, "name": names, "value": _with_gaps(rng, values.round(2))})


def _orders(rng: np.random.Generator, is_fan: np.ndarray) -> pd.DataFrame:
    """Of more products than the statistics count. Only fans buy "hit", which a model follows."""
    sizes = rng.integers(2, 12, len(is_fan))
    sizes[0] = 0
    orders = pd.DataFrame({"key": np.arange(len(sizes)).repeat(sizes)})
    orders["at"] = _dates(rng, len(orders))
    orders["product"] = _levels(rng, "p", 30, len(orders))
    firsts = (sizes.cumsum() - sizes)[is_fan == 1]
    orders.loc[firsts, "product"] = "hit"
    orders.loc[firsts, "at"] = _dates(rng, len(firsts), n_days=200)  # before every cutoff
    return orders


def _people(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Set-level features of each kind, with gaps."""
    people = pd.DataFrame({"key": range(count)})
    people["age"] = _with_gaps(rng, rng.integers(20, 80, count))
    people["plan"] = pd.Series(rng.choice(["basic", "plus"], count)).mask(rng.random(count) < 0.1)
    people["joined"] = _dates(rng, count) - pd.Timedelta(days=400)
    return people


def _dates(rng: np.random.Generator, count: int, n_days: int = 360) -> pd.DatetimeIndex:
    return _START + pd.to_timedelta(rng.integers(n_days * 24, size=count), unit="h")


def _levels(rng: np.random.Generator, prefix: str, n_levels: int, count: int) -> list[str]:
    return [f"{prefix}{code}" for code in rng.integers(n_levels, size=count)]


def _with_gaps(rng: np.random.Generator, values: Any) -> np.ndarray:
    return np.where(rng.random(len(values)) < 0.08, np.nan, values)
