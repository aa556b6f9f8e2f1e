"""A pandas index as plain arrays, so that saved ids do not depend on the version of pandas."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data.store.times import in_zone, zone_name


def encode_index(index: pd.Index | None) -> list[dict[str, Any]] | None:
    if index is None:
        return None
    levels = []
    for position in range(index.nlevels):
        level, zone = index.get_level_values(position), None
        if isinstance(level.dtype, pd.DatetimeTZDtype):
            level, zone = level.tz_convert(None), zone_name(level.tz, level.name)
        levels.append({"name": level.name, "zone": zone, "values": np.asarray(level)})
    return levels


def decode_index(levels: list[dict[str, Any]] | None) -> pd.Index | None:
    if levels is None:
        return None
    decoded = []
    for level in levels:
        values = np.asarray(level["values"], level.get("dtype"))  # JSON gives a list and its dtype
        values = in_zone(values, level["zone"]) if level["zone"] else values
        decoded.append(pd.Index(values, name=level["name"], copy=False, tupleize_cols=False))
    return decoded[0] if len(decoded) == 1 else pd.MultiIndex.from_arrays(decoded)


def index_to_json(index: pd.Index | None) -> list[dict[str, Any]] | None:
    """Encode an index for JSON. Labels of types that JSON lacks become strings."""
    levels = encode_index(index)
    for level in levels or ():
        values = level["values"]
        level["dtype"] = values.dtype.str
        level["name"] = _plain(level["name"])
        values = values.view(np.int64) if values.dtype.kind in "mM" else values
        level["values"] = [_plain(value) for value in values.tolist()]
    return levels


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)
