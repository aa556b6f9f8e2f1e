"""Warnings about columns that were probably not meant to be read as they are."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.inputs import ONE_SET_OR_LONG_TABLE
from sksets._data.store.field import Field, Positions
from sksets._data.store.store import Store

_SAMPLED_ROWS = 100_000
_SAMPLED_LEVELS = 1_000
_MIN_DISTINCT = 20

_GAPS = {"", "-", "--", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "nat", "null", "none"}
_GAPS |= {"missing", "unknown"}
_NUMBER = re.compile(r"[-+]?[$€£]?[-+]?(\d+([,.' ]\d{3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)? ?[%€]?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.]\d{4}|[0-3]?\d/[0-3]?\d/\d\d"
    rf"|[0-3]?\d[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} [0-3]?\d,? \d{{4}})([t, ].*)?"
)
_KEY_NAME = re.compile(r"(.*[_ .-])?(?i:id|key)|.*[a-z]I[dD]")


def check_columns(store: Store, exempt: Collection[str]) -> None:
    """Warn about text that is numbers or dates, about identifiers, and about a long table."""
    samples = {}
    for table in store.all_tables:
        rows = table if store.cutoffs is None else table.disjoint()
        samples[table.name] = next(rows.chunks(_SAMPLED_ROWS), (slice(0),))[0]
    has_sets = store.sizes.max() > 1
    for table, field in store.columns:
        if field.name in exempt or field is table.time or field.source not in ("text", "integer"):
            continue
        values = _present(field, samples[table.name])
        problem = _misread_text(field, values) if field.source == "text" else None
        if not problem and has_sets and not field.is_text and table is not store.features:
            problem = _identifier(field, values, store.named)
        if not problem and store.flat and looks_like_key(field, values):
            problem = f"looks like the key of a long table. {long_table_advice()}"
        if problem:
            warn_of_data(f"Column {field.name!r} {problem}")


def long_table_advice() -> str:
    return f"Each row of a flat X is read as a set of one element. {ONE_SET_OR_LONG_TABLE}"


def looks_like_key(field: Field, values: np.ndarray) -> bool:
    """Tell whether a column is named like a key, and has each value in one run of rows."""
    if not _KEY_NAME.fullmatch(field.name):
        return False
    runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(1 < runs <= len(values) / 2 and runs == len(pd.unique(values)))


def _present(field: Field, positions: Positions) -> np.ndarray:
    return field.read(positions)[~field.is_missing(positions)]


def _misread_text(field: Field, codes: np.ndarray) -> str | None:
    levels = field.levels[pd.unique(codes)[:_SAMPLED_LEVELS]].tolist()
    texts = {level: level.strip().lower()[:64] for level in levels}
    texts = {level: text for level, text in texts.items() if text not in _GAPS}
    keep = "or name it in categorical_features if its values are categories."

    dates = [level for level, text in texts.items() if _DATE.fullmatch(text)]
    if dates and len(dates) >= 0.9 * len(texts):
        return (
            f"holds dates as text, such as {dates[0]!r}, which would be read as unrelated "
            f"categories. Parse it, for example with pandas.to_datetime, {keep}"
        )

    numbers = [level for level, text in texts.items() if _NUMBER.fullmatch(text)]
    if len(numbers) < max(2, 0.95 * len(texts)):
        return None
    unlike_codes = [level for level in numbers if not level.isdigit()]
    # A few plain integers, or zero-padded ones, are ordinary codes: floors, postcodes.
    if not unlike_codes and (
        any(len(level) > 1 and level.startswith("0") for level in numbers)
        or (len(numbers) == len(levels) and len(numbers) <= _MIN_DISTINCT)
    ):
        return None
    others = sorted(set(levels) - set(numbers))
    examples = ", ".join(map(repr, (unlike_codes or numbers)[:2] + others[:1]))
    return (
        f"holds numbers as text, such as {examples}, which would be read as unrelated "
        f"categories. Convert it, for example with pandas.to_numeric, {keep}"
    )


def _identifier(field: Field, values: np.ndarray, named: bool) -> str | None:
    count = len(values)
    if count < _MIN_DISTINCT or (field.kind == "number" and not named):
        return None
    if len(pd.unique(values)) < count:
        return None
    if field.kind == "number" and not _KEY_NAME.fullmatch(field.name):
        # Measurements over a wide range are all distinct by chance. Over a narrow one, where
        # chance would give ten or more repeats, they were made distinct.
        span = float(values.max()) - float(values.min())
        if count**2 / 2 < 10 * span:
            return None
    return (
        "is unique per element, like an identifier, so a model can only memorise it. Leave it "
        "out, for example with group_sets(..., drop=...)."
        + (" If it is a measurement, cast it to float." if field.kind == "number" else "")
    )
