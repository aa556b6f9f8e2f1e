"""Opening pandas, polars and pyarrow tables, and handing their columns on as pandas Series."""

import re
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_column_count
from sksets._data.readers.arrays import native
from sksets._data.store.field import object_array
from sksets._data.store.times import in_zone

_STORED_INDEX = re.compile(r"__index_level_\d+__")  # what a file calls an index that has no name


class ListColumn(NamedTuple):
    """A column of Arrow or polars lists, flattened. Lists of structs give several columns."""

    sizes: np.ndarray
    columns: dict[Hashable, pd.Series]


def is_frame(value: Any) -> bool:
    return _is_arrow_table(value) or nw.dependencies.is_into_dataframe(value)


def is_series(value: Any) -> bool:
    return isinstance(value, pd.Series) or _is_polars(value) or _is_arrow(value)


def open_frame(frame: Any) -> dict[Hashable, Any]:
    """Return a table's columns by label, still in their own library."""
    labels = frame_labels(frame)
    check_column_count(len(labels))
    check_distinct(labels)
    if isinstance(frame, pd.DataFrame):
        return {label: native(column) for label, column in frame.items()}
    return {label: frame[label] for label in labels}


def frame_labels(frame: Any) -> list[Hashable]:
    if isinstance(frame, pd.DataFrame):
        return list(frame.columns)
    names = frame.column_names if _is_arrow_table(frame) else frame.columns
    index = index_names(frame)
    return [name for name in names if name not in index and not _STORED_INDEX.fullmatch(str(name))]


def index_names(frame: Any) -> list[Hashable]:
    """The levels of pandas' index, which pyarrow keeps as columns. They are no features."""
    if isinstance(frame, pd.DataFrame):
        return [name for name in frame.index.names if name is not None]
    if not _is_arrow_table(frame):
        return []
    stored = (frame.schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if name in frame.column_names]


def index_column(frame: Any, name: Hashable) -> Any:
    if isinstance(frame, pd.DataFrame):
        return pd.Series(native(frame.index.get_level_values(name)))
    return frame.column(name)


def check_distinct(labels: Sequence[Hashable]) -> None:
    repeated = [name for name, count in Counter(map(str, labels)).items() if count > 1]
    if repeated:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename or drop one.")


def column_names(labels: Sequence[Hashable]) -> tuple[dict[Hashable, str], bool]:
    """The name of each label in reading order, and whether they are more than just 0, 1, 2."""
    if set(labels) == set(range(len(labels))):
        return {j: f"x{j}" for j in range(len(labels))}, False
    return {label: str(label) for label in labels}, True


def row_labels(table: Any) -> pd.Index | None:
    """Return the index of a pandas object, unless it only counts the rows."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        return None
    index = native(table.index)
    return None if index.name is None and index.equals(pd.RangeIndex(len(index))) else index


def frame_signature(frame: Any) -> tuple:
    """Return a value that is equal for tables which ``stack_frames`` can join unchanged."""
    if isinstance(frame, pd.DataFrame):
        return tuple(frame.columns), tuple(frame.dtypes)
    if _is_arrow_table(frame):
        return type(frame), tuple(frame.column_names), tuple(frame.schema.types)
    return type(frame), tuple(nw.from_native(frame, eager_only=True).schema.items())


def stack_frames(frames: Sequence[Any]) -> Any:
    if len(frames) == 1:
        return frames[0]
    if isinstance(frames[0], pd.DataFrame):
        return pd.concat(frames, ignore_index=True)
    if _is_arrow_table(frames[0]):
        arrow = sys.modules["pyarrow"]
        return arrow.concat_tables([arrow.table(open_frame(frame)) for frame in frames])
    return nw.concat([nw.from_native(frame, eager_only=True) for frame in frames]).to_native()


def to_series(column: Any) -> pd.Series:
    """Convert a column of any library. Text becomes a categorical, with no Python strings."""
    column = _unwrap(column)
    if isinstance(column, pd.Series):
        return native(column)
    if _is_arrow(column):
        return _arrow_series(column)
    if _is_polars(column):
        return _polars_series(column)
    return nw.from_native(column, series_only=True).to_pandas()


def flatten_lists(column: Any, label: Hashable) -> ListColumn | None:
    """Flatten a typed column of lists of scalars or structs; return None for any other."""
    column = _unwrap(column)
    if _is_arrow(column) and _is_list(column.type) and not _is_list(column.type.value_type):
        import pyarrow.compute as pc

        sizes, flat = np.asarray(pc.list_value_length(column).fill_null(0)), pc.list_flatten(column)
    elif _is_polars(column) and _is_list(column.dtype) and not _is_list(column.dtype.inner):
        lists = column.arr.to_list() if is_fixed_width(column) else column
        sizes = lists.list.len().fill_null(0).to_numpy()
        flat = lists.filter(sizes > 0).explode()
    else:
        return None
    children = record_fields(flat) or {label: flat}
    return ListColumn(sizes.astype(np.int64), {k: to_series(v) for k, v in children.items()})


def first_object(series: pd.Series) -> Any:
    """The first cell of a column of objects that is not missing, which tells what it holds."""
    if series.dtype != object or not len(series):
        return None
    return series.iloc[pd.isna(series.to_numpy()).argmin()]


def record_fields(column: Any) -> dict[Hashable, Any] | None:
    """The fields of a typed column of structs, as columns; None for any other."""
    column = _unwrap(column)
    if _is_arrow(column) and sys.modules["pyarrow"].types.is_struct(column.type):
        return {f.name: child for f, child in zip(column.type, column.flatten(), strict=True)}
    if _is_polars(column) and column.dtype == sys.modules["polars"].Struct:
        return open_frame(column.struct.unnest())
    return None


def take_values(column: Any, rows: np.ndarray) -> Any:
    """Some rows of a column, still in its own library."""
    if isinstance(column, pd.Series):
        return column.iloc[rows]
    return column.take(rows) if _is_arrow(column) else column[rows]


def is_fixed_width(column: Any) -> bool:
    """Whether a column's type is that of arrays of one length."""
    column = _unwrap(column)
    if _is_arrow(column):
        return sys.modules["pyarrow"].types.is_fixed_size_list(column.type)
    return _is_polars(column) and column.dtype == sys.modules["polars"].Array


def _is_arrow_table(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, arrow.Table | arrow.RecordBatch)


def _is_arrow(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, arrow.Array | arrow.ChunkedArray)


def _is_polars(value: Any) -> bool:
    return nw.dependencies.is_polars_series(value)


def _is_list(dtype: Any) -> bool:
    """Of a type of Arrow or of polars."""
    return str(dtype).startswith(("list<", "large_list<", "fixed_size_list<", "List(", "Array("))


def _unwrap(column: Any) -> Any:
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        return sys.modules["pyarrow"].array(column.array)
    return column


def _categorical(codes: np.ndarray, levels: np.ndarray) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, dtype=levels.dtype)))


def _nullable(values: np.ndarray, missing: np.ndarray) -> pd.Series:
    array = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
    return pd.Series(array(values, missing))


def _arrow_series(column: Any) -> pd.Series:
    pa = sys.modules["pyarrow"]
    types, dtype = pa.types, column.type
    declared = types.is_dictionary(dtype)
    if declared or str(dtype) in ("string", "large_string", "string_view"):
        if not len(column):  # older pyarrow cannot combine the chunks of an empty dictionary
            return _categorical(np.empty(0, int), object_array([]))
        plain = dtype.value_type if declared else dtype
        plain = pa.large_string() if "string" in str(plain) else plain
        if declared:
            column = column.cast(pa.dictionary(pa.int64(), plain))
        column = column.cast(plain).dictionary_encode()
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        levels = column.dictionary.to_numpy(zero_copy_only=False)
        return _categorical(np.asarray(column.indices.fill_null(-1)), levels)
    if column.null_count and (types.is_integer(dtype) or types.is_boolean(dtype)):
        filled = column.fill_null(False if types.is_boolean(dtype) else 0)
        return _nullable(np.asarray(filled), np.asarray(column.is_null()))
    if types.is_time(dtype):  # Python's times of day have no nanoseconds
        column = column.cast(pa.time64("us"), safe=False)
    if types.is_nested(dtype):
        return pd.Series(object_array(column.to_pylist()), dtype=object)
    return column.to_pandas(date_as_object=False)


def _polars_series(column: Any) -> pd.Series:
    pl = sys.modules["polars"]
    dtype = column.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        levels = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
        return _categorical(codes.to_numpy(), object_array(levels.to_list()))
    is_plain = dtype.is_numeric() or dtype in (pl.Boolean, pl.Datetime, pl.Date, pl.Duration)
    if not is_plain or dtype == pl.Decimal or str(dtype).endswith("Int128"):
        return pd.Series(object_array(column.to_list()), dtype=object)
    if column.null_count() and (dtype.is_integer() or dtype == pl.Boolean):
        filled = column.fill_null(False if dtype == pl.Boolean else 0)
        return _nullable(filled.to_numpy(), column.is_null().to_numpy())
    if dtype == pl.Datetime and dtype.time_zone:
        return pd.Series(in_zone(column.to_numpy(), dtype.time_zone))
    return pd.Series(column.to_numpy(), copy=False)
