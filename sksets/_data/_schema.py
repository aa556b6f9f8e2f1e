"""The two classes that format 1 pickles of ElementWise and SetStatistics name. Never move them."""

from typing import Any

from sksets._data.checks.schema import upgrade_schema_1


class Column:
    """Receives the pickled attributes of a column."""


class Schema:
    """Receives the pickled attributes of a schema."""

    columns: tuple[Column, ...]

    def state(self) -> dict[str, Any]:
        return upgrade_schema_1(vars(self) | {"columns": [vars(c) for c in self.columns]})
