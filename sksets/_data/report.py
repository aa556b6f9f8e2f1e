"""A table with a row per column of some sets, and its form in a notebook."""

import html
from collections.abc import Collection

import numpy as np
import pandas as pd

from sksets._data.checks.schema import Schema, describe
from sksets._data.drift.samples import THOROUGH, Sample, value_fields
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.words import text_columns

_SHOWN_COLUMNS = 60


def column_table(schema: Schema, text: Collection[str], unused: Collection[str]) -> pd.DataFrame:
    times = {name for name, _ in schema.times.values()}
    has_dates = any(kind == "datetime" for _, kind in schema.times.values())

    def reading(name: str, kind: str) -> str:
        if name in times:
            return "time"
        return "text" if name in text else "age" if kind == "datetime" and has_dates else kind

    rows = {
        name: [None if table == FEATURES else table, reading(name, kind), name not in unused]
        for name, kind, table in schema.columns
    }
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["table", "read_as", "used"])
    return frame.rename_axis("column")


def preview_columns(store: Store) -> pd.DataFrame:
    """How a default fit would read the columns, judging by a sample of the rows."""
    constant, missing = list[str](), dict[str, float]()
    for table in store.all_tables:
        sample = Sample.take(table, np.arange(len(store)), THOROUGH)
        if not len(sample.groups):
            constant += [field.name for field in table.columns]
            continue
        names = [field.name for field in value_fields(table) + table.fields_of("category")]
        values = np.hstack([sample.values, sample.codes])
        varies = ((values != values[0]) & ~(np.isnan(values) & np.isnan(values[0]))).any(0)
        constant += set(names) - set(np.array(names, object)[varies])
        missing |= pd.Series(sample.is_missing.mean(0), names).groupby(level=0).mean().to_dict()
    frame = column_table(describe(store, {}), text_columns(store), constant)
    return frame.assign(missing=[missing.get(name, 0.0) for name in frame.index])


def html_table(caption: str, columns: pd.DataFrame) -> str:
    """The classes keep a notebook from reading dollar signs as mathematics."""
    table = columns.fillna({"table": "set-level"}).rename_axis(None)
    body = table.to_html(max_rows=_SHOWN_COLUMNS, float_format="{:.0%}".format, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{body}</div>'
