"""The pickled attributes of ElementWise and SetStatistics."""

from typing import Any

from sksets._migrations.schemas import upgrade_schema


def upgrade_transformer(state: dict[str, Any]) -> dict[str, Any]:
    """Before format 5, an ElementWise kept an `_example` row. It learns its output from that."""
    state = {"allow": ()} | state
    if "transformer" in state:  # an ElementWise of format 1 had no table to choose
        state = {"table": None, "_position": 0} | state
    if "_schema" not in state:  # it was not fitted
        return state
    schema = state["_schema"]
    if not isinstance(schema, dict):  # format 1 pickled the classes in `sksets._data._schema`
        schema = vars(schema) | {"columns": [vars(column) for column in schema.columns]}
    return state | {"_schema": upgrade_schema(schema)}
