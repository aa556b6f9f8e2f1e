"""Saying in plain words how one column of a set compares with the typical."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data import ELEMENTS, Field, Reference, Store, Table, is_read_as_age, show_value
from sksets.inspection._summaries import Summary

_DAY = 86_400  # seconds
_UNITS = (("day", _DAY), ("hour", 3600), ("minute", 60), ("second", 1))
_PLURALS = (
    ("(?<=[cglnrt])ies", "y"),
    ("(?<=ss|sh)es|(?<=[^a]ch)es", ""),
    ("(?<![siu])(?<!ose)s", ""),
)
_DIGITS = 3  # significant ones, unless more are needed to tell a value from the typical


class Described(NamedTuple):
    """One column, for all the sets being explained."""

    labels: list[str]
    values: np.ndarray  # lengths of time, and dates since 1970, are in days
    typical: float
    value_name: str  # what the values are, for an axis


def describe_size(sets: Store, table: Table, typical: float) -> Described:
    rows = _noun(table, sets.is_history)
    # A time that is not among the columns is still read, and its effect is counted here.
    more = ", and their times" * (table.time is not None and table.time.name not in sets.names)
    labels = [f"number of {rows} {size:,} (typically {typical:,.0f}){more}" for size in table.sizes]
    return Described(labels, table.sizes.astype(float), typical, f"number of {rows}")


class _Wording(NamedTuple):
    value_name: str
    label: Callable[[float, float], str]  # from a set's value and the typical one


def describe_column(
    sets: Store, table: Table, field: Field, summary: Summary, reference: Reference
) -> Described:
    values, typical = summary.values(sets, table, field), _typical(field, summary, reference)
    name = _short_name(sets, table, field)
    is_share = summary.name in ("level", "word", "missing")
    is_share |= field.source == "boolean" and summary.name == "mean"
    if field is table.time:
        wording = _of_times(table, field, summary.name, sets.cutoffs is not None)
    elif is_share:
        wording = _of_shares(name, summary)
    else:
        wording = _of_values(name, table, field, summary.name, is_read_as_age(sets, field))

    no_rows = f"{name}: no {_noun(table, sets.is_history)}"
    labels = [
        wording.label(value, typical) if size else no_rows
        for value, size in zip(values, table.sizes, strict=True)
    ]
    value_name = wording.value_name
    if summary.name == "level" and (sets.flat or table is sets.features):
        labels = _level_labels(name, table, field, reference)
        value_name = f"{name} is {show_value(summary.level)}"
    unit = _DAY if field.kind in ("datetime", "duration") and not is_share else 1
    return Described(labels, values / unit, typical / unit, value_name)


def _of_times(table: Table, field: Field, figure: str, has_cutoffs: bool) -> _Wording:
    row = "row" if table.name == ELEMENTS else _singular(table.name) or f"row in {table.name}"
    subject = {"latest": "last", "earliest": "first", "mean": "average"}[figure] + f" {row}"
    if field.kind == "datetime":
        after = " ago" if has_cutoffs else " before the set's end"
        return _Wording(f"days since the {subject}", partial(_lengths, subject, after))
    return _Wording(f"age of the {subject}", partial(_numbers, f"age of the {subject}"))


def _of_shares(name: str, summary: Summary) -> _Wording:
    what = {
        "level": show_value(summary.level),
        "word": f"with {summary.level!r}",
        "missing": "missing",
        "mean": "true",
    }[summary.name]

    def label(value: float, typical: float) -> str:
        return _compared(f"{name}:", f"{_percent(value)} {what}", _percent(typical))

    return _Wording(f"{name}: share {'of ' * (summary.name == 'level')}{what}", label)


def _of_values(name: str, table: Table, field: Field, figure: str, is_age: bool) -> _Wording:
    subject = {"value": name, "spread": f"spread of {name}", "score": f"score of {name}"}.get(
        figure, f"{figure} {name}"
    )
    if field.source == "boolean":
        return _Wording(subject, lambda *pair: _compared(f"{subject}:", *map(_truth, pair)))
    if field.kind not in ("datetime", "duration"):
        return _Wording(subject, partial(_numbers, subject))
    if field.kind == "duration" or figure == "spread":
        return _Wording(f"{subject}, in days", partial(_lengths, subject, ""))
    if is_age:
        after = " ago" if table.time is None else " after its row"
        return _Wording(f"{subject}, in days{after}", partial(_lengths, subject, after))
    show = partial(_date, field)
    return _Wording(
        f"{subject}, in days since 1970", lambda *pair: _compared(subject, *map(show, pair))
    )


def _typical(field: Field, summary: Summary, reference: Reference) -> float:
    """From the training sets if the model stored it, and else from its reference sets."""
    key = summary.name if summary.level is None else summary.level
    if key in reference.typical.get(field.name, {}):
        return reference.typical[field.name][key]
    sets = reference.sets
    values = summary.values(sets, *sets.columns[sets.names.index(field.name)])
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.nan
    values, weights = values[is_known], reference.weights[is_known]
    if summary.level is not None:
        return float(np.average(values, weights=weights))
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() / 2)])


def _short_name(sets: Store, table: Table, field: Field) -> str:
    """Without its table, unless another column would then have the same name."""
    short = [own.name.removeprefix(f"{owner.name}.") for owner, own in sets.columns]
    name = field.name.removeprefix(f"{table.name}.")
    return name if short.count(name) == 1 else field.name


def _noun(table: Table, is_history: bool) -> str:
    if table.name == ELEMENTS:
        return "rows" if is_history else "elements"
    return table.name if _singular(table.name) else f"rows in {table.name}"


def _singular(name: str) -> str | None:
    """Of a plainly English plural, such as "orders" or "deliveries"."""
    for ending, replacement in _PLURALS:
        singular, found = re.subn(f"(?:{ending})$", replacement, name)
        if found:
            return singular
    return None


def _level_labels(name: str, table: Table, field: Field, reference: Reference) -> list[str]:
    """A column with one value per set shows that value, whichever level its summary follows."""
    shares = reference.typical.get(field.name)
    if not shares:
        theirs, own = reference.sets.columns[reference.sets.names.index(field.name)]
        shares = dict(zip(own.levels, theirs.level_counts(own), strict=True))
    commonest = show_value(max(shares, key=shares.__getitem__, default=None))
    levels = (field.levels[code] if code >= 0 else None for code in field.read(table.positions()))
    return [_compared(f"{name}:", show_value(level), commonest) for level in levels]


def _lengths(subject: str, after: str, value: float, typical: float) -> str:
    """From seconds. The typical length is in the unit of the set's own."""
    longest = np.fmax(abs(value), abs(typical))
    unit, length = next((own for own in _UNITS if longest >= 2 * own[1]), _UNITS[-1])
    shown, usual = show_value(value / length, 2), show_value(typical / length, 2)
    unit += "s" * (shown != "1")
    if np.isnan(value):
        return _compared(subject, shown, f"{usual} {unit}{after}")
    return _compared(subject, f"{shown} {unit}{after}", usual)


def _numbers(subject: str, value: float, typical: float) -> str:
    """With more digits where the two are close, such as one town's latitudes."""
    digits = _DIGITS
    if 0 < abs(value - typical) < abs(value) / 10**digits:
        digits = min(8, 1 + int(np.ceil(np.log10(abs(value / (value - typical))))))
    return _compared(subject, show_value(float(value), digits), show_value(float(typical), digits))


def _compared(subject: str, value: str, typical: str) -> str:
    return f"{subject} {value} (typically {typical})"


def _percent(share: float) -> str:
    return "missing" if np.isnan(share) else f"{share:.{int(0 < share < 0.01)}%}"


def _truth(value: float) -> str:
    return "missing" if np.isnan(value) else str(bool(value >= 0.5))


def _date(field: Field, seconds: float) -> str:
    if np.isnan(seconds):
        return "missing"
    return str(pd.Timestamp(int(seconds), unit="s", tz="UTC").tz_convert(field.zone).date())
