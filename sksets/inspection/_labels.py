"""Naming an element for a person: its table, its age, and the values that mattered."""

from typing import Any

import numpy as np

from sksets._data import (
    ELEMENTS,
    Clock,
    Field,
    Store,
    Swap,
    Table,
    show_seconds,
    show_value,
    to_pandas,
)
from sksets.inspection._shapley import Shares
from sksets.inspection._walker import Walker

_MAX_TRIALS = 96  # predictions that find out which of an element's values matter
_MAX_TRIED_ELEMENTS = 10  # that share those trials
_MAX_TRIED_CELLS = 2**17  # fewer trials in a large set
_MAX_VALUES = 3  # in a label
_MIN_SHARE = 0.25  # of the strongest value's effect, for another value to be named too
_DIGITS = 4  # significant ones, unless more are needed to tell values apart
_NEGLIGIBLE = 0.15  # of an element's effect. If all its values do less, its age is what matters


def element_labels(table: Table, weights: np.ndarray, one: Store, given: Store) -> list[str]:
    """For the rows of one table, with their `column_weights`.

    `given` is the set before any pipeline, whose values are shown where it has the column.
    """
    heads = [[] if table.name == ELEMENTS else [table.name] for _ in weights]
    if table.time is not None:
        clock = Clock(one)
        ages = clock.ages(table, table.positions(), np.zeros(len(weights), int))
        for head, age in zip(heads, ages.tolist(), strict=True):
            when = f"{show_seconds(age)} ago" if clock.has_dates else f"age {age:g}"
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
    name = field.name.removeprefix(f"{table.name}.")
    if field.kind == "vector":
        return [name] * table.sizes[0]
    values: Any = to_pandas(field, table.positions())
    if field.source == "boolean":
        values = [value if value != value else bool(value) for value in values]
    missing = field.is_missing(table.positions())
    digits = _digits(field.read(table.positions())[~missing]) if field.kind == "number" else _DIGITS
    return [
        f"{name} missing" if gap else f"{name} = {show_value(value, digits)}"
        for value, gap in zip(values, missing, strict=True)
    ]


def _digits(values: np.ndarray) -> int:
    """Enough to tell apart values that lie close together, such as one town's latitudes."""
    if values.dtype.kind != "f" or not len(values) or values.min() == values.max():
        return _DIGITS
    needed = 2 + np.ceil(np.log10(np.abs(values).max() / np.ptp(values.astype(float))))
    return int(np.clip(needed, _DIGITS, max(_DIGITS, np.finfo(values.dtype).precision + 1)))


def size_label(table: str, size: int, typical: float) -> str:
    name = "elements" if table == ELEMENTS else f"rows in {table}"
    return f"number of {name} = {size:,} (typically {typical:,.0f})"


def column_weights(walker: Walker, shares: Shares) -> list[np.ndarray]:
    """By table, (size, n_fields): what a typical value in a cell would undo of its row's effect.

    It is measured for the elements with the largest effects. The others go by their mean.
    """
    tables, trials = walker.pool.tables, list[tuple[int, Swap]]()
    allowed = min(_MAX_TRIALS, max(_MAX_TRIALS // 4, _MAX_TRIED_CELLS // max(len(walker.rows), 1)))
    ranked = np.argsort(-np.abs(shares.elements), kind="stable")
    firsts = ranked[np.unique(walker.tables[ranked], return_index=True)[1]]  # of each table
    for element in dict.fromkeys([*firsts, *ranked[:_MAX_TRIED_ELEMENTS]]):
        j, row = int(walker.tables[element]), int(walker.rows[element])
        n_fields = min(len(tables[j].fields), _MAX_TRIALS)
        has_choice = n_fields + (tables[j].time is not None) > 1
        if has_choice and (element in firsts or len(trials) + n_fields <= allowed):
            stand_ins = walker.stand_ins[shares.entries(element).reference][walker.tables == j]
            sources = (
                _typical_row(tables[j], f, row, stand_ins) for f in tables[j].fields[:n_fields]
            )
            trials += [(element, Swap(j, f, row, source)) for f, source in enumerate(sources)]
    changed = walker.predict(shares.entries(e).mix._replace(swap=swap) for e, swap in trials)

    weights = [np.zeros((n, len(t.fields))) for n, t in zip(walker.sizes, tables, strict=True)]
    for (element, swap), value in zip(trials, changed, strict=True):
        entry = shares.entries(element)
        weights[swap.table][swap.row, swap.field] = abs(value - entry.value) / (entry.change or 1)
    effects = np.split(np.abs(shares.elements), walker.sizes.cumsum()[:-1])
    return [
        np.where(own.any(1, keepdims=True), own, sizes @ own / (sizes @ own.any(1) or 1))
        for own, sizes in zip(weights, effects, strict=True)
    ]


def _typical_row(table: Table, field: Field, row: int, preferred: np.ndarray) -> int:
    """A reference row with the middle or the commonest of the values unlike this row's."""
    values = field.read()
    values = values[:, 0] if values.ndim == 2 else values
    is_other = (values != values[row]) & ~field.is_missing()
    others = preferred[is_other[preferred]]
    if not len(others):
        others = np.flatnonzero(is_other[table.sizes[0] :]) + table.sizes[0]
    if not len(others):
        return row
    if field.kind == "category":
        return int(others[np.bincount(values[others])[values[others]].argmax()])
    return int(others[values[others].argsort(kind="stable")[len(others) // 2]])
