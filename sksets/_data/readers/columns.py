"""Deciding the kind of a column, and converting its values for storage."""

import datetime as dt
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_category_count, check_column_count, too_deep
from sksets._data.readers.frames import PLAIN_TEXT
from sksets._data.store.categories import recode, spell_levels
from sksets._data.store.field import Field, missing_field, pack
from sksets._data.store.times import DATETIME, as_moments, warn_of_several_zones, zone_name

_NUMBERS = (Real, Decimal, np.bool_)
_TEXT = (str, bytes, UUID, Enum, pd.Interval)
_DATETIMES = (dt.date, np.datetime64, pd.Period)
_DURATIONS = (dt.timedelta, np.timedelta64, dt.time)
_SOURCES = {"i": "integer", "u": "integer", "b": "boolean"}


def read_column(values: Any, name: str) -> Field:
    """Convert a 1-D numpy array or a pandas Series."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        field = _categories(name, values.array.codes, dtype.categories)
        is_declared = field.source == "text" and PLAIN_TEXT not in values.attrs
        return field._replace(source="categorical") if is_declared else field
    if isinstance(dtype, pd.StringDtype):
        return _categories(name, *pd.factorize(values))
    if isinstance(dtype, pd.DatetimeTZDtype):
        utc = as_moments(pd.DatetimeIndex(values))
        return Field(name, "datetime", utc[:, None], zone=zone_name(dtype.tz, name))
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":  # a nullable number
        if values.hasnans:
            array = values.to_numpy("f4" if str(dtype) == "Float32" else "f8", na_value=np.nan)
            return Field(name, "number", array[:, None], source=_SOURCES.get(dtype.kind, ""))
        values = values.to_numpy(dtype.numpy_dtype)

    array = np.asarray(values)
    if array.dtype.kind in "biufc":
        return read_matrix(array[:, None])[0]._replace(name=name)
    if array.dtype.kind == "M":
        return Field(name, "datetime", array.astype(DATETIME, copy=False)[:, None])
    if array.dtype.kind == "m":
        return Field(name, "duration", _seconds(array)[:, None])
    return _read_objects(array.astype(object, copy=False), name)


def read_feature(series: pd.Series, name: str) -> Field:
    """Beside a gap, integers become floats. Long ones would lose digits, so they become levels."""
    field = read_column(series, name)
    may_be_rounded = field.source == "integer" and field.dtype.kind == "f"
    if may_be_rounded and (np.abs(field.read()) >= 2.0**53).any():
        return _categories(name, *pd.factorize(series))._replace(source="integer")
    return field


def read_matrix(matrix: np.ndarray) -> list[Field]:
    """Convert a 2-D array to columns x0, x1 and so on, without copying numbers."""
    check_column_count(matrix.shape[1])
    kind = matrix.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts apart.")
    if kind not in "biuf":
        return pack([read_column(matrix[:, j], f"x{j}") for j in range(matrix.shape[1])])
    matrix = matrix.astype(f"{kind}{min(matrix.itemsize, 8)}", copy=False)  # and in native order
    source = _SOURCES.get(kind, "")
    return [Field(f"x{j}", "number", matrix, j, source) for j in range(matrix.shape[1])]


def with_gaps(field: Field, present: np.ndarray) -> Field:
    """A column whose values go to the rows that are `present`. The others are missing."""
    if present.all():
        return field
    dtype = field.dtype if field.dtype.kind in "fM" else np.float64
    matrix = np.full((len(present), field.width), None, dtype)  # NaN or NaT
    matrix[present] = field.matrix
    return field.holding(matrix)


def _seconds(durations: np.ndarray) -> np.ndarray:
    # Whole seconds are split off so that the result does not depend on the unit.
    second = np.timedelta64(1, "s")
    whole = durations.astype("timedelta64[s]")
    return whole / second + (durations - whole) / second


def _categories(name: str, codes: np.ndarray, values: Any) -> Field:
    check_category_count(len(values), name)
    levels = np.asarray(values, dtype=object)
    types = set(map(type, levels))
    if types - {str}:
        mapping, levels = spell_levels(levels)
        codes = recode(codes, mapping)
    source = "text" if any(issubclass(t, str | bytes | UUID) for t in types) else ""
    return Field(
        name, "category", codes.astype(np.int32, copy=False)[:, None], source=source, levels=levels
    )


def _read_objects(array: np.ndarray, name: str) -> Field:
    """Python's objects go by their types. Text, and text among numbers, is a category."""
    if pd.api.types.infer_dtype(array, skipna=True) == "string":
        return _categories(name, *pd.factorize(array))
    present = ~pd.isna(array)
    values = array[present]
    types = set(map(type, values))

    def are_all(family: tuple[type, ...]) -> bool:
        return all(issubclass(found, family) for found in types)

    if not types:
        return missing_field(name, "number", len(array))
    if are_all(_DATETIMES):
        return with_gaps(_read_datetimes(values, name), present)
    if are_all(_DURATIONS):
        spans = [
            f"{value:%H:%M:%S.%f}" if isinstance(value, dt.time) else value for value in values
        ]
        return with_gaps(read_column(pd.to_timedelta(spans), name), present)
    if any(issubclass(found, list | tuple | set | frozenset | np.ndarray) for found in types):
        raise too_deep(f"Column {name!r}")
    if str in types and (are_all((str, *_DATETIMES)) or are_all((str, *_DURATIONS))):
        return _categories(name, *pd.factorize(array))  # a spreadsheet's, which fit parses
    if not are_all(_NUMBERS + _TEXT) or np.timedelta64 in types:  # which numpy counts as an integer
        raise TypeError(
            f"Column {name!r} has cells of the types {sorted(t.__name__ for t in types)}, but the "
            "argument must be a string or a real number in each, or a date in each, or a duration "
            "in each. Convert it to one type, for example with pandas.to_datetime, or drop it."
        )
    if not are_all(_NUMBERS):
        return _categories(name, *pd.factorize(array))
    # numpy would make floats of its own integers, if some are signed and some are not.
    plain = [int(v) if isinstance(v, np.integer) or _is_whole_decimal(v) else v for v in values]
    numbers, are_whole = np.array(plain), all(type(number) is int for number in plain)
    if numbers.dtype == object:  # a decimal, or beyond 64 bits. Past any float, it is infinite
        numbers = np.array([Decimal(v) if isinstance(v, int) else v for v in plain], float)
    field = read_column(numbers, name)
    return with_gaps(field._replace(source="integer") if are_whole else field, present)


def _is_whole_decimal(value: Any) -> bool:
    """By its type, as a database's DECIMAL(38, 0) is, and not by chance, as 5.00 is."""
    return isinstance(value, Decimal) and value.as_tuple().exponent == 0


def _read_datetimes(values: np.ndarray, name: str) -> Field:
    """Each may have a zone of its own."""
    codes, distinct = pd.factorize(values)
    given = {id(zone): zone for zone in (getattr(value, "tzinfo", None) for value in distinct)}
    zones = {zone and zone_name(zone, name) for zone in given.values()}
    if None in zones and len(zones) > 1:
        raise ValueError(
            f"Column {name!r} mixes datetimes with and without a time zone. Give all of them one."
        )
    if len(zones) > 1:
        warn_of_several_zones(name, set(map(str, zones)), "UTC")
    stamps = [v.to_timestamp() if isinstance(v, pd.Period) else pd.Timestamp(v) for v in distinct]
    times = np.array([stamp.as_unit("us").asm8 for stamp in stamps], DATETIME)[codes]
    return Field(name, "datetime", times[:, None], zone=zones.pop() if len(zones) == 1 else "UTC")
