"""Checking `coordinates` against the sets, and learning their frame."""

from dataclasses import replace
from typing import Any

from sksets._data import FEATURES, Store, column_positions
from sksets._encoding import SHAPE, Frame
from sksets._training import Examples, axes_that_help


def listed(coordinates: Any) -> list[Any]:
    if coordinates is None:
        return []
    return [coordinates] if isinstance(coordinates, str) else list(coordinates)


def fit_frame(training: Examples, params: dict[str, Any], per_element: bool) -> Frame | None:
    """None without coordinates."""
    if not listed(params["coordinates"]):
        return None
    names = _checked_names(training.sets, listed(params["coordinates"]))
    frame = Frame.fit(training.sets, names, bool(params["rotation_invariant"]))
    return replace(frame, keeps_position=axes_that_help(frame, training, per_element))


def _checked_names(sets: Store, coordinates: list[Any]) -> list[str]:
    if sets.is_history:
        raise ValueError(
            "`coordinates` do not go with sets that have times. Group the rows without `time`, "
            "which then stays an ordinary column, or leave `coordinates` out."
        )
    if len(sets.tables) > 1:
        raise ValueError(
            f"`coordinates` need sets of one table, but X has {list(sets.table_names)}. Stack the "
            "tables into one, with a column for each row's kind, or leave `coordinates` out."
        )
    if sets.shares_rows:
        raise ValueError(
            "`coordinates` do not go with sets that share their rows. Merge the rows with `sets`, "
            "so that each set has a key and rows of its own, or leave `coordinates` out."
        )
    if SHAPE in sets.names:
        raise ValueError(f"With `coordinates`, the name {SHAPE!r} is taken. Rename that column.")
    columns = [sets.columns[j] for j in column_positions(sets, coordinates)]
    names = [field.name for _, field in columns]
    for table, field in columns:
        if field.kind == "vector" or table.is_blank(field):
            problem = "holds vectors" if field.kind == "vector" else "is empty"
            raise ValueError(
                f"coordinates names {field.name!r}, which {problem}. Give each axis a column of "
                "numbers, and name those."
            )
        if table.name == FEATURES or field.kind != "number":
            numbers = [own.name for own in sets.tables[0].fields_of("number")]
            raise ValueError(
                f"coordinates names {field.name!r}, which is no column of numbers among the "
                f"elements. Choose among {[name for name in numbers if name != field.name][:20]}."
            )
        if names.count(field.name) > 1:
            raise ValueError(f"coordinates names {field.name!r} twice. Name each axis once.")
    return names
