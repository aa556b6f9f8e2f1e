"""Saying in plain words how one column of a set compares with the typical."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sksets._data import (
    BATCH_CELLS,
    DAY,
    ELEMENTS,
    Field,
    Reference,
    Store,
    Table,
    as_value,
    is_read_as_age,
    is_share,
    show_value,
    to_pandas,
    typical_figures,
    typical_value,
)
from sksets.inspection._summaries import ColumnSummary

_UNITS = (("day", DAY), ("hour", 3600), ("minute", 60), ("second", 1))
# The endings of plainly English plurals, and what each becomes in the singular.
_PLURALS = (
    ("(?<=[cglnrt])ies$", "y"),
    ("((?<=ss|sh)|(?<=[^a]ch))es$", ""),
    ("(?<![siu])(?<!ose)s$", ""),
)
_DIGITS = 3  # significant ones, unless more are needed to tell a value from the typical

# What a column's values are, the start of a label, and how to show a value and the typical one.
_Wording = tuple[str, str, Callable[[float, float], tuple[str, str]]]


class Described(NamedTuple):
    """One column or one table's size, for all the sets being explained."""

    labels: list[str]
    table: str | None
    column: str | None
    values: np.ndarray  # lengths of time, and dates since 1970, are in days
    typical: float
    value_name: str  # what the values are, for an axis


def describe_size(sets: Store, table: Table, typical: float) -> Described:
    subject = f"number of {_noun(table)}"
    # A time that is not among the columns is still read, and its effect is counted here.
    more = ", and their times" * (table.time is not None and table.time.name not in sets.names)
    labels = [_label(subject, f"{size:,}", f"{typical:,.0f}") + more for size in table.sizes]
    return Described(labels, table.name, None, table.sizes, typical, subject)


def describe_column(
    sets: Store,
    table: Table,
    field: Field,
    summary: ColumnSummary,
    reference: Reference,
    spellings: dict[str, str],
) -> Described:
    """`spellings` are the usual ones of the column's levels, which a model reads in lower case."""
    name, position = field.name, sets.names.index(field.name)  # which starts with its table's
    batches = sets.batches(BATCH_CELLS)  # since sets that share their rows each read a copy
    values = np.concatenate([summary.values(own, *own.columns[position]) for own in batches])
    typical, about = _typical(field, summary, reference, sets.flat)
    if summary.name == "level":
        summary = summary._replace(level=spellings.get(str(summary.level), summary.level))
    if field is table.time:
        value_name, subject, show = _of_times(sets, table, field, summary.name)
    elif is_share(field, summary.name):
        value_name, subject, show = _of_shares(name, summary)
    else:
        value_name, subject, show = _of_values(name, sets, table, field, summary.name)

    labels = [
        _label(subject, *show(value, typical), about) if size else f"{name}: no {_noun(table)}"
        for value, size in zip(values, table.sizes, strict=True)
    ]
    is_single = sets.flat or table is sets.features
    if is_single and field.kind == "category" and summary.name != "word":
        labels = _level_labels(table, field, reference, spellings)
        value_name = f"{name} is {show_value(summary.level)}"
    is_time = field.kind in ("datetime", "duration") and summary.name != "missing"
    unit = DAY if is_time else 1
    return Described(labels, table.name or None, name, values / unit, typical / unit, value_name)


def ago(sets: Store) -> str:
    """What follows an age. With no cutoff, that counts from the set's latest row."""
    return " before the set's end" if sets.cutoffs is None else " ago"


def _of_times(sets: Store, table: Table, field: Field, figure: str) -> _Wording:
    row = "row" if table.name == ELEMENTS else _singular(table.name) or f"row in {table.name}"
    subject = {"latest": "last", "earliest": "first", "mean": "average"}[figure] + f" {row}"
    if field.kind == "datetime":
        return f"days since the {subject}", subject, partial(_lengths, ago(sets))
    return f"age of the {subject}", f"age of the {subject}", _numbers


def _of_shares(name: str, summary: ColumnSummary) -> _Wording:
    level = show_value(summary.level)
    what = {
        "level": level if level[:1].isalpha() else f"equal to {level}",  # and not "50% 2"
        "word": f"with {summary.level!r}",
        "missing": "missing",
        "mean": "true",
    }[summary.name]
    value_name = f"{name}: share {'of ' * (summary.name == 'level' and what == level)}{what}"
    return value_name, f"{name}:", lambda own, usual: (f"{_percent(own)} {what}", _percent(usual))


def _of_values(name: str, sets: Store, table: Table, field: Field, figure: str) -> _Wording:
    subject = {"value": name, "spread": f"spread of {name}", "score": f"score of {name}"}.get(
        figure, f"{figure} {name}"
    )
    if field.source == "boolean":
        return subject, f"{subject}:", lambda own, usual: (_truth(own), _truth(usual))
    if field.kind not in ("datetime", "duration"):
        return subject, subject, _numbers
    if field.kind == "duration" or figure == "spread":
        return f"{subject}, in days", subject, partial(_lengths, "")
    if is_read_as_age(sets, field):
        after = ago(sets) if table.time is None else " after its row"
        return f"{subject}, in days{after}", subject, partial(_lengths, after)
    date = partial(_date, field)
    return f"{subject}, in days since 1970", subject, lambda own, usual: (date(own), date(usual))


def _typical(
    field: Field, summary: ColumnSummary, reference: Reference, is_flat: bool
) -> tuple[float, str]:
    """From the training sets if the model stored it. Else "about" that of its reference sets."""
    stored = reference.typical.get(field.name, {})
    key = summary.level if field.kind == "category" else summary.name
    if key in stored:
        return stored[key], ""
    sets = replace(reference.sets, flat=is_flat)
    values = summary.values(sets, *sets.columns[sets.names.index(field.name)])
    of_shares = is_share(field, summary.name)
    return typical_value(values, reference.weights, np.arange(len(sets)), of_shares), "about "


def _level_labels(
    table: Table, field: Field, reference: Reference, spellings: dict[str, str]
) -> list[str]:
    """A column with one value per set shows that value, whichever level its summary follows."""
    sets = reference.sets
    column = sets.columns[sets.names.index(field.name)]
    of_reference = typical_figures(sets, *column, reference.weights, np.arange(len(sets)))
    shares = reference.typical.get(field.name, of_reference)
    levels = [
        max(shares, key=shares.__getitem__, default=None),
        *to_pandas(field, table.positions()),
    ]
    commonest, *shown = (show_value(spellings.get(str(level)) or level) for level in levels)
    return [_label(f"{field.name}:", level, commonest) for level in shown]


def _noun(table: Table) -> str:
    if table.name == ELEMENTS:
        return "elements" if table.time is None else "rows"
    return table.name if _singular(table.name) else f"rows in {table.name}"


def _singular(name: str) -> str | None:
    """Of a plainly English plural, such as "orders" or "deliveries"."""
    singulars = (re.sub(ending, replacement, name) for ending, replacement in _PLURALS)
    return next((singular for singular in singulars if singular != name), None)


def _label(subject: str, value: str, typical: str, about: str = "") -> str:
    """Nothing is typical where no two keys of the training sets had a value, or shared a level."""
    usual = "" if typical.startswith("missing") else f" (typically {about}{typical})"
    return f"{subject} {value}{usual}"


def _lengths(after: str, value: float, typical: float) -> tuple[str, str]:
    """From seconds. Both are in one unit, which the first to be known carries."""
    longest = np.fmax(abs(value), abs(typical))
    unit, length = next((own for own in _UNITS if longest >= 2 * own[1]), _UNITS[-1])
    shown, usual = show_value(value / length, 2), show_value(typical / length, 2)
    unit += "s" * (shown != "1") + after
    return (shown, f"{usual} {unit}") if np.isnan(value) else (f"{shown} {unit}", usual)


def _numbers(value: float, typical: float) -> tuple[str, str]:
    # Two means may differ by their rounding alone, which no number of digits should show.
    digits = min(digits_to_tell(np.array([value, typical]), _DIGITS), 8)
    return show_value(float(value), digits), show_value(float(typical), digits)


def digits_to_tell(values: np.ndarray, usual: int) -> int:
    """The usual significant digits, or more for values close together, like a town's latitudes."""
    known = values[~np.isnan(values)]
    if known.dtype.kind != "f" or not known.size or known.min() == known.max():
        return usual
    n_shared = np.ceil(np.log10(np.abs(known).max() / np.ptp(known.astype(float))))
    return int(max(usual, min(usual - 2 + n_shared, np.finfo(known.dtype).precision + 1)))


def _percent(share: float) -> str:
    """With decimals where it would otherwise read as none or as all."""
    gap = min(share, 1 - share)
    decimals = int(np.ceil(-np.log10(100 * gap))) if 1e-9 < gap < 0.01 else 0
    return "missing" if np.isnan(share) else f"{share:.{decimals}%}"


def _truth(value: float) -> str:
    return "missing" if np.isnan(value) else str(bool(value >= 0.5))


def _date(field: Field, seconds: float) -> str:
    """Without the time of day."""
    return show_value(as_value(np.trunc(seconds), field)).partition(" ")[0]
