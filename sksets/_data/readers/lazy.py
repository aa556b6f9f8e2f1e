"""Tables that are not in memory yet. Only the columns in use are read."""

import sys
from collections.abc import Callable
from typing import Any

import narwhals as nw


def collect(table: Any, is_used: Callable[[str], bool]) -> tuple[Any, list[str]]:
    """A polars or pyarrow table, and the columns left unread. Any other value passes through."""
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets is not None and isinstance(table, datasets.Dataset):  # which narwhals does not take
        names, read = table.schema.names, table.to_table
    elif isinstance(lazy := nw.from_native(table, pass_through=True), nw.LazyFrame):
        names = lazy.collect_schema().names()

        def read(columns: list[str]) -> Any:
            return lazy.select(columns).collect().to_native()
    else:
        return table, []
    return read([n for n in names if is_used(n)]), [n for n in names if not is_used(n)]
