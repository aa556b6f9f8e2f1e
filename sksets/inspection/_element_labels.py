"""Naming an element for a person: its table, its age, and the values that mattered."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sksets._data import (
    ELEMENTS,
    Clock,
    Field,
    Mix,
    Pick,
    Store,
    Table,
    bare_name,
    show_seconds,
    show_value,
    to_pandas,
)
from sksets.inspection._by_element import ElementWalks
from sksets.inspection._column_labels import ago, digits_to_tell
from sksets.inspection._pool import predict_mixes
from sksets.inspection._walk import Step

# The predictions that find out which of an element's values matter. A large set gets fewer.
_MIN_TRIALS, _MAX_TRIALS, _MAX_TRIED_ROWS = 24, 96, 2**17
_MAX_TRIED_ELEMENTS = 10  # as many as a waterfall shows
_MAX_VALUES = 3  # in a label
_MIN_SHARE = 0.25  # of the strongest value's effect, for another value to be named too
_DIGITS = 4  # significant ones, unless more are needed to tell values apart
_NEGLIGIBLE = 0.15  # of an element's effect. If all its values do less, its age is what matters


def element_labels(table: Table, weights: np.ndarray, one: Store, given: Store) -> list[str]:
    """For the rows of one table, with their `cell_weights`.

    `given` is the set before any pipeline, whose values are shown where it has the column.
    """
    heads = [[] if table.name == ELEMENTS else [table.name] for _ in weights]
    if table.time is not None:
        clock = Clock(one)
        ages = clock.ages(table, table.positions(), np.zeros(len(weights), int))
        for head, age in zip(heads, ages.tolist(), strict=True):
            when = show_seconds(age) + ago(one) if clock.has_dates else f"age {age:g}"
            head += ["latest", when] if age == ages[-1] else [when]
    # A vector's numbers mean nothing to a person, so its row goes by the other columns.
    readable = np.flatnonzero([field.kind != "vector" for field in table.fields])
    strongest = readable[np.argsort(-weights[:, readable], axis=1, kind="stable")[:, :_MAX_VALUES]]
    top = np.take_along_axis(weights, strongest, 1)
    is_named = top >= _MIN_SHARE * top[:, :1]
    values = {j: named_values(table, table.fields[j], given) for j in set(strongest[is_named])}
    labels = []
    for row, head in enumerate(heads):
        where = ", ".join(head)
        named = ", ".join(values[j][row] for j in strongest[row, is_named[row]])
        if named and table.time is not None and 0 < top[row, 0] < _NEGLIGIBLE:
            labels.append(f"{where} ({named})")
        else:
            labels.append(": ".join(filter(None, (where, named))) or f"element {row}")
    return labels


def named_values(table: Table, field: Field, given: Store) -> list[str]:
    """Such as "amount = 17.49", for each of the table's rows."""
    if given.named and field.name in given.names:
        table, field = given.columns[given.names.index(field.name)]
    name = bare_name(table, field)
    if field.kind == "vector":
        return [name] * table.sizes[0]
    values: Any = to_pandas(field, table.positions())
    if field.source == "boolean":
        values = [value if value != value else bool(value) for value in values]
    digits = digits_to_tell(field.read(table.positions()), _DIGITS)
    return [
        f"{name} missing" if is_missing else f"{name} = {show_value(value, digits)}"
        for value, is_missing in zip(values, field.is_missing(table.positions()), strict=True)
    ]


def size_label(table: Table, typical: float) -> str:
    name = "elements" if table.name == ELEMENTS else f"rows in {table.name}"
    return f"number of {name} = {table.sizes[0]:,} (typically {typical:,.0f})"


def cell_weights(
    walks: ElementWalks, j: int, effects: np.ndarray, entries: dict[int, Step]
) -> np.ndarray:
    """(size, n_fields): how much of an element's effect a typical value in each cell would undo.

    It is tried at the step where the element made the most difference, since in the whole set
    others may cover for it. Only the strongest elements are tried. The rest go by their mean.
    """
    elements, n_fields = walks.elements[j], len(walks.pool.tables[j].fields)
    strengths = np.abs(effects[elements])
    n_trials = np.clip(_MAX_TRIED_ROWS // max(walks.sizes.sum(), 1), _MIN_TRIALS, _MAX_TRIALS)
    n_tried = min(n_trials / max(n_fields, 1), _MAX_TRIED_ELEMENTS)
    # The tables share those by their effects, and each gets at least one.
    share = strengths.sum() / (np.abs(effects[np.concatenate(walks.elements)]).sum() or 1)
    tried = np.argsort(-strengths, kind="stable")[: max(1, round(share * n_tried))]

    steps = {row: entries[elements[row]] for row in tried}
    mixes = (mix for row, step in steps.items() for mix in _trials(walks, j, row, step.mix))
    predictions = predict_mixes(walks.pool.sets, mixes, walks.gap.respond)
    weights = np.zeros((len(elements), n_fields))
    by_element = predictions.reshape(len(tried), 1 + min(n_fields, _MAX_TRIALS))
    for (row, step), own in zip(steps.items(), by_element, strict=True):
        weights[row, :_MAX_TRIALS] = np.abs(own[1:] - own[0]) / (abs(step.change) or 1)
    is_known = weights.any(1)
    weights[~is_known] = strengths @ weights / (strengths @ is_known or 1)
    return weights


def _trials(walks: ElementWalks, j: int, row: int, mix: Mix) -> Iterator[Mix]:
    """The mix as it is, and then with each cell of one element in turn made typical."""
    yield mix
    table, position = walks.pool.tables[j], walks.rows[j][row]
    # Typical of the reference set that the walk came from, since the step's change is against that.
    theirs = walks.stand_ins[j][mix[-1].rows[0]]
    for column, field in enumerate(table.fields[:_MAX_TRIALS]):
        typical = _typical_row(field, position, theirs)
        donor = Pick(np.where(mix[j].rows == position, typical, mix[j].rows))
        yield walks.pool.with_column(mix, j, column, donor)


def _typical_row(field: Field, row: int, others: np.ndarray) -> int:
    """The one of the others that has the middle of the values unlike this row's.

    Of a category, that is most likely a common level.
    """
    values = field.matrix[:, field.slot]  # a vector goes by its first number
    others = others[(values[others] != values[row]) & ~field.is_missing(others)]
    return others[values[others].argsort(kind="stable")[len(others) // 2]] if len(others) else row
