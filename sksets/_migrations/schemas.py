"""What a model or a transformer saw of its input: the schema."""

from typing import Any

from sksets._migrations.sets import window_by_table, with_table_names
from sksets._migrations.summaries import upgrade_summary


def upgrade_schema(state: dict[str, Any]) -> dict[str, Any]:
    """A schema has no version of its own: what it lacks tells its age."""
    assumed: dict[str, Any] = {
        "tables": ["elements"],
        "times": {},
        "widths": {},
        "has_cutoffs": False,
        "window": None,
        "predictions": None,
        "formats": {},  # so that its categories are neither parsed nor folded
        "shown": {},
        "texts": [],  # only the start of a text was read, so none is too long
        "keys": [],
    }
    summaries = {name: upgrade_summary(own) for name, own in state.get("summaries", {}).items()}
    state = assumed | state
    return state | {
        "columns": with_table_names(state["columns"]),
        "summaries": summaries,
        "window": window_by_table(state),
    }
