"""Reading features that came as text or as calendar codes.

`fit` chooses each column's format from its own sets, and `predict` reuses it. So a single request,
which could not tell 03/04 from 04/03 by itself, is read as training was.
"""

import re
from collections.abc import Collection

import numpy as np

from sksets._data.checks.identifiers import is_matched, is_named_like_id
from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.warning import ENOUGH, SAMPLED_VALUES, warn_of_data
from sksets._data.parsing.dates import code_format, read_codes
from sksets._data.parsing.formats import Format, Parsed
from sksets._data.parsing.texts import Texts, describe_unread
from sksets._data.store.categories import tidy_ids
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table, bare_name, spaced

_STRAYS = 0.005  # of the rows. So few cannot change a fit, and are read as missing
# A model learns so many levels as a category, if each has that many rows on average.
_LEARNABLE_LEVELS, _ROWS_PER_LEVEL = 200, 10
_EXACT_DIGITS = 15  # that a float always holds
_LETTERED_CODE = re.compile(r"[A-Z]+\d[\w.]*|\d{4,}[A-Za-z]{1,2}")  # "V57.1", "85099B"
_ID_NAME = re.compile(r"(?i:(\b|_)id|code)$|[a-z]I[dD]$")  # even decimals are codes under it
_MULTIPLES = ("k", "K", "m", "M", "mn", "bn")
_FEW_CODES = 3  # so few may be slips of the hand
_STAND_INS = {"number": ("number", "boolean"), "datetime": ("datetime", "number")}
_OR_DECLARE = "If they are categories, name the column in categorical_features."


def parse_for_fit(store: Store, exempt: Collection[str]) -> tuple[Store, dict[str, Format]]:
    """The store with its columns parsed, and the formats of those that were."""
    columns, formats = [], {}
    once = {table.name: store.each_row_once(table) for table in store.all_tables}
    for table, field in store.columns:
        rows = once[table.name]
        is_free = field is not table.time and field.name not in exempt
        is_id = is_named_like_id(bare_name(table, field))
        if is_free and field.kind == "category" and field.source:
            texts = _texts_to_parse(field, rows.level_counts(field))
            if parsed := _choose(texts, is_id or _may_be_ids(store, table, field)):
                field, formats[field.name] = texts.column(parsed, rows), parsed.format
        if is_free and store.named and field.kind == "number" and not is_allowed("calendar_codes"):
            style = code_format(field.present(rows.spaced(SAMPLED_VALUES)[0]))
            if style and not (is_id and style == "%Y%m"):  # six digits may be a postcode
                field, formats[field.name] = read_codes(field, style), Format("datetime", style)
        columns.append((table, field))
    return store.with_columns(columns) if formats else store, formats


def parse_as_fitted(field: Field, rows: Table, kind: str, fitted: Format | None) -> Field:
    """A column as the `kind` that it had in fit. One that holds nothing of that kind stays."""
    was_parsed, fitted = fitted is not None, fitted or Format(kind)
    if field.kind == "category":
        texts = Texts.of(field, rows.level_counts(field))
        found = texts.readings(_STAND_INS.get(kind, (kind,)), fitted.style)
        if not found and texts.texts and not was_parsed:
            return field
        field = texts.column(_check(texts, found, fitted) if texts.texts else None, rows)
    if kind == "datetime" and field.kind == "number":
        style = fitted.style if fitted.style.startswith("%") else "%Y%m%d"
        dates, (sample, _) = read_codes(field, style), rows.spaced(SAMPLED_VALUES)
        # A code for "none", such as 0 or 99991231, is missing. Other numbers are no such codes.
        lost = field.read(sample)[dates.is_missing(sample)]
        n_lost = np.count_nonzero((lost > 0) & (lost // 10 ** (len(style) - 2) != 9999))
        return field if n_lost > _STRAYS * len(field.read(sample)) else dates
    return field


def _texts_to_parse(field: Field, counts: np.ndarray) -> Texts:
    """None of them, if a sample of many has no reading. That spares cleaning the rest."""
    used = np.flatnonzero(counts)
    if len(used) > SAMPLED_VALUES:
        sampled = np.bincount(used[spaced(len(used), SAMPLED_VALUES)], minlength=len(counts))
        counts = counts * bool(Texts.of(field, sampled).readings())
    return Texts.of(field, counts)


def _may_be_ids(store: Store, table: Table, field: Field) -> bool:
    """Whether the user has given a sign that whole numbers in this column name things."""
    return is_matched(store, table, field) or not store.named or field.source == "categorical"


def _choose(texts: Texts, may_be_ids: bool) -> Parsed | None:
    """The reading that loses nothing that matters, or None for a category."""
    found = texts.readings()
    if not found or 2 * found[0].is_alike.sum() <= len(texts.texts):
        return None
    parsed, n_rows, n_levels = found[0], texts.counts.sum(), len(texts.texts)
    is_few = n_levels <= ENOUGH
    if _are_codes(texts, parsed, may_be_ids) or (is_few and texts.field.source == "categorical"):
        return None
    subject = f"Column {texts.field.name!r}"
    if found[1:]:
        refuse("unclear_text", f"{subject} {texts.describe_both(*found[:2])} {_OR_DECLARE}")
        return None
    twins = _twins(texts, parsed)
    if parsed.is_read.all() and not twins:
        return parsed

    # One word among many numbers is somebody's own placeholder, and as a gap it stays apart.
    is_word = ~parsed.is_read & ~texts.has_digits
    is_stray = texts.counts @ ~parsed.is_read <= max(1, _STRAYS * n_rows)
    if not (is_few or twins) and (~parsed.is_read).sum() == is_word.sum() == 1:
        return parsed
    is_learnable = is_few or n_levels <= min(_LEARNABLE_LEVELS, n_rows / _ROWS_PER_LEVEL)
    is_slip = is_word | (texts.counts == 1)  # where a rare level such as "90+" recurs
    only_slips_are_lost = is_stray and not (is_few or twins) and (parsed.is_read | is_slip).all()
    if is_learnable and not only_slips_are_lost and parsed.format.kind != "datetime":
        return None
    if twins:
        problem = (
            f"holds numbers as text, but as numbers {twins[0]!r} and {twins[1]!r} would be one "
            "value. If they are, convert it with pandas.to_numeric."
        )
    elif is_stray and parsed.is_read.any():
        _warn_of_strays(texts, ~parsed.is_read)
        return parsed
    else:
        problem = describe_unread(texts, parsed)
    refuse("unclear_text", f"{subject} {problem} {_OR_DECLARE}")
    return None


def _are_codes(texts: Texts, parsed: Parsed, may_be_ids: bool) -> bool:
    """Whether these numbers name things, such as postcodes, articles or diagnoses."""
    if parsed.format.kind == "boolean":  # "F" alone is more likely a sex than a falsehood
        return len(texts.texts) == len(texts.texts[0]) == 1
    if parsed.format.kind != "datetime" and _ID_NAME.search(texts.field.name):
        return True
    if parsed.format.kind != "number" or parsed.format.unit:
        return False
    if sum(bool(_LETTERED_CODE.fullmatch(text)) for text in texts.texts) > _FEW_CODES:
        return True
    numbers = tidy_ids(
        [text for text, read in zip(texts.texts, parsed.is_read, strict=True) if read]
    )
    if not all(text.removeprefix("-").isdigit() for text in numbers):
        return False
    n_padded = sum(text.startswith("0") and text != "0" for text in numbers)
    are_long = texts.field.source != "integer" and max(map(len, numbers), default=0) > _EXACT_DIGITS
    return may_be_ids or are_long or n_padded > (len(numbers) > ENOUGH)


def _twins(texts: Texts, parsed: Parsed) -> list[str]:
    """Two texts of other digits that are one number, as "1.1" and "1.10" are."""
    if parsed.format.kind != "number" or parsed.format.unit:
        return []
    first = dict[float, str]()
    for text, value in zip(tidy_ids(texts.texts), parsed.field.read().tolist(), strict=True):
        other = first.setdefault(value, text)
        if other != text and re.sub(r"\D", "", other) != re.sub(r"\D", "", text):
            return [other, text]
    return []


def _check(texts: Texts, found: list[Parsed], fitted: Format) -> Parsed | None:
    """The reading of later input. Words are gaps, but a figure must not be lost."""
    subject = f"Column {texts.field.name!r}"
    if found[1:]:
        refuse("unclear_text", f"{subject} {texts.describe_both(*found[:2])}")
        return None
    parsed = found[0] if found else None
    unit = parsed.format.unit if parsed else ""
    # A unit that fit never saw is taken for fit's own, unless it changes the number: 45% may have
    # been 45 there, or 0.45.
    is_scaled = "%" in (unit, fitted.unit) or unit in _MULTIPLES
    if unit != fitted.unit and (is_scaled or (unit and fitted.unit)) and texts.texts != ["0"]:
        refuse(
            "unclear_text",
            f"{subject} has the unit {unit!r}, as in {texts.texts[0]!r}, but it had "
            f"{fitted.unit!r} in fit. Convert it to the numbers that fit saw.",
        )
    is_unread = ~parsed.is_read if parsed else np.ones(len(texts.texts), bool)
    if texts.counts @ (is_unread & texts.has_digits) > _STRAYS * texts.counts.sum():
        refuse(
            "unclear_text",
            f"{subject} has values that do not read as those of fit did, such as "
            f"{texts.show(is_unread & texts.has_digits)}. Write them in the same format and unit.",
        )
    elif is_unread.any():
        _warn_of_strays(texts, is_unread)
    return parsed


def _warn_of_strays(texts: Texts, is_unread: np.ndarray) -> None:
    if not is_allowed("unclear_text"):
        warn_of_data(
            f"Column {texts.field.name!r} has {texts.show(is_unread)} in "
            f"{texts.counts @ is_unread:,} of its rows, which are read as missing."
        )
