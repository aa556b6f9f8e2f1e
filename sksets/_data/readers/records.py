"""Sets that are stored column by column, as records of lists: dicts, structs and named tuples."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from sksets._data.readers.frames import check_distinct, flatten_lists, record_fields
from sksets._data.readers.lists import columns_of, is_collection


def record_columns(values: Any) -> dict[Hashable, Any] | None:
    """A column per field, if a column or a sequence holds records with lists in them."""
    fields = record_fields(values)
    if fields is not None:
        has_lists = any(flatten_lists(child, label) for label, child in fields.items())
        return fields if has_lists else None
    if isinstance(values, pd.Series) and values.dtype == object:
        values = values.to_numpy()
    elif not isinstance(values, Sequence):
        return None
    if _as_mapping(next((value for value in values if not _is_gap(value)), None)) is None:
        return None
    records: list[Any] = [{} if _is_gap(value) else _as_mapping(value) for value in values]
    if None in records or not any(is_collection(v) for r in records for v in r.values()):
        return None
    return columns_of(records)


def with_records_opened(columns: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """The columns of a table, with each column of records replaced by its fields."""
    opened = [
        (record_columns(column) or {label: column}).items() for label, column in columns.items()
    ]
    check_distinct([label for label, _ in chain(*opened)])
    return dict(chain(*opened))


def _as_mapping(value: Any) -> Mapping[Hashable, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    return value if isinstance(value, Mapping) else None


def _is_gap(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)
