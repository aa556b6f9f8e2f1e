"""Sets that are stored column by column, as records of lists: dicts, structs and named tuples."""

from collections.abc import Hashable, Mapping
from itertools import chain
from typing import Any

import pandas as pd

from sksets._data.readers.frames import check_distinct, flatten_lists, holds_objects, record_fields
from sksets._data.readers.lists import columns_of, is_collection


def record_columns(values: Any) -> dict[Hashable, Any] | None:
    """A column per field, if a column or a list holds records with lists in them."""
    if fields := record_fields(values):
        has_lists = any(flatten_lists(child, label) for label, child in fields.items())
        return fields if has_lists else None
    if not isinstance(values, list) and not holds_objects(values):
        return None
    records: list[Mapping] = []
    for value in values:
        record = value._asdict() if hasattr(value, "_asdict") else value
        if isinstance(record, Mapping):
            records.append(record)
        elif pd.api.types.is_scalar(record) and pd.isna(record):
            records.append({})
        else:
            return None
    has_lists = any(is_collection(cell) for record in records for cell in record.values())
    return columns_of(records) if has_lists else None


def with_records_opened(columns: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """The columns of a table, with each column of records replaced by its fields."""
    opened = [
        (record_columns(column) or {label: column}).items() for label, column in columns.items()
    ]
    check_distinct([label for label, _ in chain(*opened)])
    return dict(chain(*opened))
