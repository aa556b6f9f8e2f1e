"""What an encoding makes of each of the user's columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sksets._data import FEATURES, Schema, column_table
from sksets._encoding.encoding import Encoding
from sksets._encoding.table import TableEncoder, own_columns


def describe_columns(schema: Schema, encoding: Encoding) -> pd.DataFrame:
    """A column is used if its values can change a prediction, beyond whether it has any."""
    text, unused, matched = list[str](), list[str](), list[str]()
    features = [column.name for column in schema.columns if column.table == FEATURES] + schema.keys
    for table, encoder in _encoders(schema, encoding):
        own = own_columns(encoder.kinds)
        varies = np.isfinite(encoder.scaler.scale)
        for kinds, places in (
            (("number", "duration", "vector"), own.get("number", ())),
            (("datetime",), own.get("datetime", own.get("age", ()))),
        ):
            names = schema.names_of(table, *kinds)
            owners = np.repeat(names, [schema.widths.get(name, 1) for name in names])
            unused += set(names) - set(owners[varies[list(places)]])
        categories = schema.names_of(table, "category")
        texts = encoder.kinds["text"].state()["columns"] if "text" in encoder.kinds else []
        text += [categories[column["position"]] for column in texts]
        names = schema.names_of(table, *{column.kind for column in schema.columns})
        matched += [name for own, its in encoder.matches for name in (names[own], features[its])]
    unused += [name for name, own in known_levels(schema, encoding).items() if len(own) < 2]
    fields = [column.name for column in schema.columns if column.table != FEATURES]
    coordinates = [fields[j] for j in encoding.frame.columns] if encoding.frame else []
    return column_table(schema, text, set(unused) - {*text, *matched, *coordinates})


def known_levels(schema: Schema, encoding: Encoding) -> dict[str, list[str]]:
    """By category column, the levels that have embeddings of their own."""
    return {
        name: levels
        for table, encoder in _encoders(schema, encoding)
        if "category" in encoder.kinds
        for name, levels in zip(
            schema.names_of(table, "category"),
            encoder.kinds["category"].state()["levels"],
            strict=True,
        )
    }


def _encoders(schema: Schema, encoding: Encoding) -> Iterator[tuple[str, TableEncoder]]:
    return zip((*schema.tables, FEATURES), (*encoding.tables, encoding.features), strict=True)
