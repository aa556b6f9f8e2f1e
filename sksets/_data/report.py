"""A table with a row per column of some sets, and its form in a notebook."""

import html
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import allowing
from sksets._data.checks.schema import Schema, describe
from sksets._data.drift.measures import outside
from sksets._data.drift.samples import THOROUGH, Sample, value_fields
from sksets._data.parsing.features import parse_for_fit
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.words import text_columns

_SHOWN_COLUMNS = 60
_SAMPLED_CELLS = 2**22  # so that a table of up to 40 columns gives all of 100,000 rows


def column_table(schema: Schema, text: Collection[str], unused: Collection[str]) -> pd.DataFrame:
    times = {name for name, _ in schema.times.values()}

    def reading(name: str, kind: str) -> str:
        if name in times:
            return "time"
        return (
            "text" if name in text else "age" if kind == "datetime" and schema.has_dates else kind
        )

    rows = {
        name: [None if table == FEATURES else table, reading(name, kind), name not in unused]
        for name, kind, table in schema.columns
    }
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["table", "read_as", "used"])
    return frame.rename_axis("column")


def column_shares(store: Store, schema: Schema, levels: dict[str, list[str]]) -> pd.DataFrame:
    """By column, the shares that are missing, unseen and out of range. `levels` are the model's."""
    rows, sets, effort = [], np.arange(len(store)), THOROUGH._replace(cells=_SAMPLED_CELLS)
    for table in store.all_tables:
        sample, seen = Sample.take(table, sets, effort), schema.summaries.get(table.name)
        for j, field in enumerate(value_fields(table)):
            values = sample.values[:, j]
            is_present = ~np.isnan(values)
            is_odd: Any = outside(values[is_present], seen.values.ranges[:, j]) if seen else []
            rows.append((field.name, _share(~is_present), np.nan, _share(is_odd)))
        for j, field in enumerate(table.fields_of("category")):
            codes = sample.codes[:, j]
            known = {*levels[field.name], *(seen.categories[j].known if seen else ())}
            is_new = [level not in known for level in field.levels[codes[codes >= 0]]]
            rows.append((field.name, _share(codes < 0), _share(is_new), np.nan))
    shares = pd.DataFrame(rows, columns=["column", "missing", "unseen", "out_of_range"])
    return shares.groupby("column").mean().astype(float)  # over a vector's components


def preview_columns(store: Store) -> pd.DataFrame:
    """How a default fit would read the columns, judging by a sample of the rows."""
    with allowing("unclear_text"):
        store, _ = parse_for_fit(store, exempt=())
    constant, missing = list[str](), dict[str, float]()
    for table in store.all_tables:
        sample = Sample.take(table, np.arange(len(store)), THOROUGH)
        names = [field.name for field in value_fields(table) + table.fields_of("category")]
        cells = np.hstack([sample.values, np.where(sample.codes < 0, np.nan, sample.codes)])
        is_missing = np.isnan(cells)
        is_same = ((cells == cells[:1]) | (is_missing & is_missing[:1])).all(0)
        constant += set(names) - set(np.array(names, object)[~is_same])
        missing |= (
            pd.DataFrame(is_missing).mean().groupby(np.array(names)).mean().dropna().to_dict()
        )
    frame = column_table(describe(store, {}), text_columns(store), constant)
    return frame.assign(missing=[missing.get(name, 0.0) for name in frame.index])


def _share(flags: Any) -> float:
    return np.mean(flags) if len(flags) else np.nan


def html_table(caption: str, columns: pd.DataFrame) -> str:
    """The classes keep a notebook from reading dollar signs as mathematics."""
    table = columns.fillna({"table": "set-level"}).rename_axis(None)
    body = table.to_html(max_rows=_SHOWN_COLUMNS, float_format="{:.0%}".format, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{body}</div>'
