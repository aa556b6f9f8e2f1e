"""Saying in plain words how one column of a set compares with the typical."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sksets._data import (
    DAY,
    ELEMENTS,
    Field,
    Reference,
    Store,
    Table,
    as_value,
    is_read_as_age,
    show_value,
    to_pandas,
    typical_figures,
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
    sets: Store, table: Table, field: Field, summary: ColumnSummary, reference: Reference
) -> Described:
    values, typical = summary.values(sets, table, field), _typical(field, summary, reference)
    name = _short_name(sets, table, field)
    is_share = summary.name in ("level", "word", "missing")
    is_share |= field.source == "boolean" and summary.name == "mean"
    if field is table.time:
        value_name, subject, show = _of_times(table, field, summary.name, sets.cutoffs is not None)
    elif is_share:
        value_name, subject, show = _of_shares(name, summary)
    else:
        value_name, subject, show = _of_values(name, sets, table, field, summary.name)

    labels = [
        _label(subject, *show(value, typical)) if size else f"{name}: no {_noun(table)}"
        for value, size in zip(values, table.sizes, strict=True)
    ]
    if summary.name == "level" and (sets.flat or table is sets.features):
        labels = _level_labels(name, table, field, reference)
        value_name = f"{name} is {show_value(summary.level)}"
    unit = DAY if field.kind in ("datetime", "duration") and not is_share else 1
    return Described(
        labels, table.name or None, field.name, values / unit, typical / unit, value_name
    )


def _of_times(table: Table, field: Field, figure: str, has_cutoffs: bool) -> _Wording:
    row = "row" if table.name == ELEMENTS else _singular(table.name) or f"row in {table.name}"
    subject = {"latest": "last", "earliest": "first", "mean": "average"}[figure] + f" {row}"
    if field.kind == "datetime":
        after = " ago" if has_cutoffs else " before the set's end"
        return f"days since the {subject}", subject, partial(_lengths, after)
    return f"age of the {subject}", f"age of the {subject}", _numbers


def _of_shares(name: str, summary: ColumnSummary) -> _Wording:
    what = {
        "level": show_value(summary.level),
        "word": f"with {summary.level!r}",
        "missing": "missing",
        "mean": "true",
    }[summary.name]
    value_name = f"{name}: share {'of ' * (summary.name == 'level')}{what}"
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
        after = " ago" if table.time is None else " after its row"
        return f"{subject}, in days{after}", subject, partial(_lengths, after)
    date = partial(_date, field)
    return f"{subject}, in days since 1970", subject, lambda own, usual: (date(own), date(usual))


def _typical(field: Field, summary: ColumnSummary, reference: Reference) -> float:
    """From the training sets if the model stored it, and else from its reference sets."""
    key = summary.name if summary.level is None else summary.level
    if key in reference.typical.get(field.name, {}):
        return reference.typical[field.name][key]
    sets = reference.sets
    values = summary.values(sets, *sets.columns[sets.names.index(field.name)])
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]  # NaN sorts last
    if not len(order):
        return np.nan
    values, weights = values[order], reference.weights[order]
    if summary.level is not None:
        return float(np.average(values, weights=weights))
    return float(values[weights.cumsum().searchsorted(weights.sum() / 2)])  # the weighted median


def _level_labels(name: str, table: Table, field: Field, reference: Reference) -> list[str]:
    """A column with one value per set shows that value, whichever level its summary follows."""
    sets = reference.sets
    shares = reference.typical.get(field.name) or typical_figures(
        sets, *sets.columns[sets.names.index(field.name)], reference.weights, np.arange(len(sets))
    )
    commonest = show_value(max(shares, key=shares.__getitem__, default=None))
    levels = to_pandas(field, table.positions())
    return [_label(f"{name}:", show_value(level), commonest) for level in levels]


def _short_name(sets: Store, table: Table, field: Field) -> str:
    """Without its table, unless another column would then have the same name."""
    short = [own.name.removeprefix(f"{owner.name}.") for owner, own in sets.columns]
    name = field.name.removeprefix(f"{table.name}.")
    return name if short.count(name) == 1 else field.name


def _noun(table: Table) -> str:
    if table.name == ELEMENTS:
        return "elements" if table.time is None else "rows"
    return table.name if _singular(table.name) else f"rows in {table.name}"


def _singular(name: str) -> str | None:
    """Of a plainly English plural, such as "orders" or "deliveries"."""
    singulars = (re.sub(ending, replacement, name) for ending, replacement in _PLURALS)
    return next((singular for singular in singulars if singular != name), None)


def _label(subject: str, value: str, typical: str) -> str:
    return f"{subject} {value} (typically {typical})"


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
    return "missing" if np.isnan(share) else f"{share:.{int(0 < share < 0.01)}%}"


def _truth(value: float) -> str:
    return "missing" if np.isnan(value) else str(bool(value >= 0.5))


def _date(field: Field, seconds: float) -> str:
    """Without the time of day."""
    return show_value(as_value(np.trunc(seconds), field)).partition(" ")[0]
