"""Hypothesis strategies for long tables with every supported type of column.

Use them as ``@seeded(examples)`` above ``@given(tables())``.
"""

import datetime as dt
import io
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from sksets import group_sets


def _moments(rng, n):
    return pd.Series(pd.to_datetime(rng.integers(-(10**8), 2 * 10**9, n), unit="s"))


def _words(rng, n):
    return rng.choice(["red", "green", "dark blue", "größer", "a,b"], n)


# Each maker returns n values with no gaps. Every value survives a round trip through CSV.
COLUMN_TYPES = {
    "float64": lambda rng, n: pd.Series(rng.normal(size=n).round(3)),
    "float32": lambda rng, n: pd.Series(rng.integers(-99, 99, n) / 8, dtype="float32"),
    "skewed": lambda rng, n: pd.Series(rng.lognormal(0, 6, n).round(3)),
    "constant": lambda rng, n: pd.Series(np.full(n, 7.0)),
    "all_missing": lambda rng, n: pd.Series(np.full(n, np.nan)),
    "int64": lambda rng, n: pd.Series(rng.integers(-3, 4, n)),
    "uint8": lambda rng, n: pd.Series(rng.integers(250, 256, n), dtype="uint8"),
    "bool": lambda rng, n: pd.Series(rng.random(n) < 0.5),
    "nullable_int": lambda rng, n: pd.Series(rng.integers(0, 5, n), dtype="Int32"),
    "nullable_float": lambda rng, n: pd.Series(rng.normal(size=n).round(3), dtype="Float64"),
    "nullable_bool": lambda rng, n: pd.Series(rng.random(n) < 0.5, dtype="boolean"),
    "decimal": lambda rng, n: pd.Series(
        [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(100, 9999, n)], dtype=object
    ),
    "object": lambda rng, n: pd.Series(_words(rng, n), dtype=object),
    "string": lambda rng, n: pd.Series(_words(rng, n), dtype="string"),
    "category": lambda rng, n: pd.Series(_words(rng, n), dtype="category"),
    "datetime": _moments,
    "zoned": lambda rng, n: _moments(rng, n).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "date": lambda rng, n: pd.Series(
        [dt.date(2020, 1, 1) + dt.timedelta(int(d)) for d in rng.integers(0, 999, n)], dtype=object
    ),
    "duration": lambda rng, n: pd.Series(pd.to_timedelta(rng.integers(-99, 10**9, n), unit="ms")),
}
_NEVER_MISSING = ("int64", "uint8", "bool")

SPELLINGS = ("pandas", "polars", "pyarrow", "arrow_backed", "shuffled", "object", "category", "csv")


def seeded(examples):
    """Settings that draw the same examples on every run, with no time limit."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@dataclass
class Tables:
    """Two pandas tables keyed by "key". Columns are named "<type>" and "set_<type>".

    ``sets`` also holds "target", with the classes 0 and 1.
    """

    elements: pd.DataFrame
    sets: pd.DataFrame

    def group(self, spelling="pandas"):
        """Return (X, y), with both tables first rewritten in one of SPELLINGS."""
        elements = respell(self.elements, spelling)
        sets = self.sets if spelling == "shuffled" else respell(self.sets, spelling)
        return group_sets(elements, by="key", sets=sets, target="target")


def respell(table, spelling):
    """Return the same data in another library, dtype or order of rows."""
    types = {name: name.removeprefix("set_") for name in table}
    text = [name for name in table if types[name] in ("object", "string", "category")]
    if spelling in ("object", "category"):
        return table.astype(dict.fromkeys(text, spelling))
    if spelling == "shuffled":
        return table.sample(frac=1, random_state=0)
    if spelling == "csv":
        table = pd.read_csv(io.StringIO(table.to_csv(index=False)))
        for name, kind in types.items():
            if kind in ("datetime", "date", "zoned"):
                table[name] = pd.to_datetime(table[name], utc=kind == "zoned")
            elif kind == "duration":
                table[name] = pd.to_timedelta(table[name].astype(object))
    if spelling in ("pandas", "csv"):
        return table
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    if spelling == "arrow_backed":
        return arrow.to_pandas(types_mapper=pd.ArrowDtype)
    return {"pyarrow": arrow, "polars": pl.from_arrow(arrow)}[spelling]


def make_tables(element_types, set_types, sizes, *, gaps=0.2, text_keys=False, seed=0):
    """Build tables with the given types of column and sizes of set, in shuffled order."""
    rng = np.random.default_rng(seed)

    def column(kind, n):
        values = COLUMN_TYPES[kind](rng, n)
        # The first value stays, so that every library can tell the column's type.
        gap = (rng.random(n) < gaps) & (np.arange(n) > 0)
        return values if kind in _NEVER_MISSING else values.mask(gap)

    keys = rng.permutation(len(sizes)) * 3
    keys = np.array([f"k{key}" for key in keys]) if text_keys else keys
    owners = rng.permutation(np.repeat(keys, sizes))
    elements = {"key": owners} | {kind: column(kind, len(owners)) for kind in element_types}
    sets = {"key": keys} | {f"set_{kind}": column(kind, len(keys)) for kind in set_types}
    return Tables(pd.DataFrame(elements), pd.DataFrame(sets | {"target": np.arange(len(keys)) % 2}))


@st.composite
def tables(draw, min_sets=4, max_sets=12, max_size=6):
    """Draw Tables with mixed columns, gaps, set-level features and empty sets."""
    kinds = st.sampled_from(list(COLUMN_TYPES))
    others = st.lists(st.integers(0, max_size), min_size=min_sets - 1, max_size=max_sets - 1)
    return make_tables(
        draw(st.lists(kinds, min_size=1, max_size=6, unique=True)),
        draw(st.lists(kinds, max_size=3, unique=True)),
        draw(st.permutations([draw(st.integers(1, max_size)), *draw(others)])),
        gaps=draw(st.sampled_from([0.0, 0.2, 0.8])),
        text_keys=draw(st.booleans()),
        seed=draw(st.integers(0, 2**16)),
    )
