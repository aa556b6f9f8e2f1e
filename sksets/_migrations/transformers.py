"""The pickled attributes of ElementWise and SetStatistics."""

from typing import Any

import numpy as np

from sksets._migrations.schemas import upgrade_schema
from sksets._migrations.sets import upgrade_set_array


def upgrade_transformer(state: dict[str, Any]) -> dict[str, Any]:
    if "transformer" in state:  # an ElementWise of format 1 had no table to choose
        state = {"table": None, "_position": 0} | state
    if "_schema" not in state:  # it was not fitted
        return state
    schema = state["_schema"]
    if not isinstance(schema, dict):  # format 1 pickled the classes in `sksets._data._schema`
        schema = vars(schema) | {"columns": [vars(column) for column in schema.columns]}
    state = state | {"_schema": upgrade_schema(schema)}
    if not isinstance(state.get("_example", {}), dict):
        state["_example"] = _row_state(state["_example"], state["_schema"])
    return state


def _row_state(row: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 kept an element as a data frame or an array. It is now a SetArray's state."""
    cells = {f"x{j}": cell for j, cell in enumerate(row.T)} if isinstance(row, np.ndarray) else row
    kinds = {column["name"]: column["kind"] for column in schema["columns"]}
    columns, blocks = list[dict[str, Any]](), []
    for name in cells:
        is_date = kinds[name] == "datetime"
        values = np.asarray(cells[name], "datetime64[us]" if is_date else None)  # and so in UTC
        blocks.append(_block(values, kinds[name], schema["widths"].get(name)))
        columns.append(
            {
                "name": name,
                "kind": kinds[name],
                "set_level": False,
                "block": len(columns),
                "slot": 0,
                "source": "",
                "levels": np.array([value for value in values if isinstance(value, str)], object),
                "zone": schema["zones"].get(name),
                "keys": None,
                "key_codes": None,
            }
        )
    return upgrade_set_array(
        {
            "version": 1,
            "named": schema["named"],
            "flat": False,
            "lineage": [],
            "blocks": blocks,
            "columns": columns,
            "folder": None,
            "offsets": np.array([0, 1]),
            "origin": None,
            "ids": None,
        }
    )


def _block(values: np.ndarray, kind: str, width: int) -> np.ndarray:
    """One value, as a row of its column's stored type."""
    if kind == "category":
        return np.array([[0 if isinstance(values[0], str) else -1]], np.int32)
    if kind == "vector":
        return np.full((1, width), np.nan) if values[0] is None else values[0][None]
    return (values / np.timedelta64(1, "s") if kind == "duration" else values)[:, None]
