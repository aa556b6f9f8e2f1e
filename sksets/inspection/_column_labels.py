"""Saying in plain words how one column of a set compares with the typical."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data import ELEMENTS, Field, Reference, Store, Table, is_read_as_age, show_value
from sksets.inspection._summaries import Summary

_DAY = 86_400  # seconds
_UNITS = (("day", _DAY), ("hour", 3600), ("minute", 60), ("second", 1))
_DIGITS = 3  # significant ones, unless more are needed to tell a value from the typical


class Described(NamedTuple):
    """One column, for all the sets being explained."""

    labels: list[str]
    values: np.ndarray  # lengths of time, and dates since 1970, are in days
    typical: float
    value_name: str  # what the values are, for an axis


def describe_size(table: Table, typical: float, is_history: bool) -> Described:
    rows = _noun(table, is_history)
    labels = [f"number of {rows} {size:,} (typically {typical:,.0f})" for size in table.sizes]
    return Described(labels, table.sizes.astype(float), typical, f"number of {rows}")


def describe_column(
    sets: Store, table: Table, field: Field, summary: Summary, reference: Reference
) -> Described:
    values, typical = summary.values(sets, table, field), _typical(field, summary, reference)
    name, is_single = _short_name(sets, table, field), sets.flat or table is sets.features
    is_time = field.kind in ("datetime", "duration") and summary.name != "missing"
    label: Callable[[int], str]

    if field is table.time:
        subject = _time_subject(table, summary.name)
        value_name = f"days since the {subject}" if is_time else f"age of the {subject}"
        pattern = f"{subject} {{}} ago" if is_time else f"age of the {subject} {{}}"

        def label(row: int) -> str:
            return _comparison(pattern, values[row], typical, is_time)

    elif summary.name in ("level", "word"):
        what = repr(summary.level) if summary.name == "word" else show_value(summary.level)
        value_name = f"{name} is {what}" if is_single else f"{name}: share of {what}"
        if summary.name == "word":
            value_name, what = f"{name}: share with {what}", f"with {what}"

        def label(row: int) -> str:
            if is_single and summary.name == "level":
                return _level_label(name, table, field, row, reference)
            return f"{name}: {_percent(values[row])} {what} (typically {_percent(typical)})"

    elif summary.name == "missing" or (field.source == "boolean" and summary.name == "mean"):
        what = "missing" if summary.name == "missing" else "true"
        value_name = f"{name}: share {what}"

        def label(row: int) -> str:
            return f"{name}: {_percent(values[row])} {what} (typically {_percent(typical)})"

    else:
        value_name = {
            "value": name,
            "spread": f"spread of {name}",
            "score": f"score of {name}",
        }.get(summary.name, f"{summary.name} {name}")
        subject, after = value_name, ""
        if is_read_as_age(sets, field) and summary.name != "spread":
            after = " ago" if table.time is None else " after its row"
        value_name += f", in days{after}" * is_time

        def label(row: int) -> str:
            if field.kind == "datetime" and not after and summary.name != "spread":
                return _compared(subject, *(_date(own, field) for own in (values[row], typical)))
            if field.source == "boolean":
                return _compared(subject, *(_truth(own) for own in (values[row], typical)))
            return _comparison(_escaped(subject) + " {}" + after, values[row], typical, is_time)

    no_rows = f"{name}: no {_noun(table, sets.is_history)}"
    labels = [label(row) if size else no_rows for row, size in enumerate(table.sizes)]
    unit = _DAY if is_time else 1
    return Described(labels, values / unit, typical / unit, value_name)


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
    for ending, replacement in (("ies", "y"), ("(?<=ss|ch|sh)es", ""), ("(?<![siu])(?<!ose)s", "")):
        singular, found = re.subn(f"{ending}$", replacement, name)
        if found:
            return singular
    return None


def _time_subject(table: Table, figure: str) -> str:
    row = "row" if table.name == ELEMENTS else _singular(table.name) or f"row in {table.name}"
    return _escaped({"latest": "last", "earliest": "first", "mean": "average"}[figure] + f" {row}")


def _level_label(name: str, table: Table, field: Field, row: int, reference: Reference) -> str:
    """A column with one value per set shows that value, whichever level its summary follows."""
    code = field.read(table.starts[[row]])[0]
    shares = reference.typical.get(field.name)
    if not shares:
        theirs, own = reference.sets.columns[reference.sets.names.index(field.name)]
        counts = theirs.level_counts(own)
        shares = dict(zip(own.levels, counts, strict=True))
    commonest = max(shares, key=shares.__getitem__, default=None)
    shown = show_value(field.levels[code] if code >= 0 else None)
    return _compared(f"{name}:", shown, show_value(commonest))


def _comparison(pattern: str, value: float, typical: float, is_time: bool) -> str:
    """`pattern` has a place for the value. The typical one is in the same unit."""
    unit = ""
    if is_time:
        longest = np.fmax(abs(value), abs(typical))
        unit, length = next((own for own in _UNITS if longest >= 2 * own[1]), _UNITS[-1])
        value, typical = value / length, typical / length
    shown, usual = _numbers(value, typical, 2 if is_time else _DIGITS)
    if np.isnan(value):
        return f"{pattern.partition(' {}')[0].format()} missing (typically {usual})"
    shown += f" {unit}{'s' * (shown != '1')}" if unit else ""
    return f"{pattern.format(shown)} (typically {usual})"


def _numbers(value: float, typical: float, digits: int) -> tuple[str, str]:
    """With more digits where the two are close, such as one town's latitudes."""
    if 0 < abs(value - typical) < abs(value) / 10**digits:
        digits = min(8, 1 + int(np.ceil(np.log10(abs(value / (value - typical))))))
    return show_value(float(value), digits), show_value(float(typical), digits)


def _compared(subject: str, value: str, typical: str) -> str:
    return f"{subject} {value} (typically {typical})"


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _percent(share: float) -> str:
    return "missing" if np.isnan(share) else f"{share:.{int(0 < share < 0.01)}%}"


def _truth(value: float) -> str:
    return "missing" if np.isnan(value) else str(bool(value >= 0.5))


def _date(seconds: float, field: Field) -> str:
    if np.isnan(seconds):
        return "missing"
    return str(pd.Timestamp(int(seconds), unit="s", tz="UTC").tz_convert(field.zone).date())
