"""One spelling per category, so that equal values match in any library or dtype."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_TRUTH = {"true": "1", "false": "0"}
_SEPARATOR = "\0"
_LEADING_ZEROS = re.compile(r"\x000+(?=\d+(?:\.0+)?\x00)")
_ZERO_DECIMALS = re.compile(r"\.(?<=\d\.)0+(?=\x00)")
_WHOLE_FLOAT = re.compile(r"(?<![^\x00])(-?\d+)\.0(?![^\x00])")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_MAY_BE_NUMBER = re.compile(r"[\s\d_.e+-]+|true|false", re.I)  # a quick way out for most levels


def spell(value: Any) -> str:
    """Return the canonical string of a value: 1, 1.0, True and "1" all give "1"."""
    if isinstance(value, str):
        return str.__str__(value)  # a plain str, also from numpy strings and enums
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        number = float(value)
        if number.is_integer():
            return str(int(value))
        # 0.1 should be one category, whether or not it has passed through single precision.
        if abs(number) < _FLOAT32_MAX and float(np.float32(number)) == number:
            number = float(str(np.float32(number)))
        return repr(number)
    return str(value)


def tidy_ids(texts: Sequence[str]) -> list[str]:
    """One form for an id: no stray spaces or invisible marks, Unicode's NFC, and "7" for "7.0".

    Case and leading zeros stay, since some systems mean them.
    """
    joined = _joined(texts)
    if not joined.isascii():
        joined = unicodedata.normalize("NFC", _INVISIBLE.sub("", joined))
    joined = _without_stray_spaces(joined)
    if ".0" in joined:
        joined = _WHOLE_FLOAT.sub(r"\1", joined)
    return joined.split(_SEPARATOR)[: len(texts)]


def _joined(texts: Sequence[str]) -> str:
    """Each step on one long string is many times as fast as on each text."""
    joined = _SEPARATOR.join(texts)
    if joined.count(_SEPARATOR) >= len(texts):
        return _SEPARATOR.join(text.replace(_SEPARATOR, "") for text in texts)
    return joined


def _without_stray_spaces(joined: str) -> str:
    joined = " ".join(joined.split())
    return joined.replace(f" {_SEPARATOR}", _SEPARATOR).replace(f"{_SEPARATOR} ", _SEPARATOR)


def plain_spellings(texts: Sequence[str]) -> list[str]:
    """One spelling for all the texts that differ only in case, spaces or Unicode form."""
    joined = _joined(texts)
    if not joined.isascii():
        joined = _INVISIBLE.sub("", unicodedata.normalize("NFKC", joined))
    return _without_stray_spaces(joined.casefold()).split(_SEPARATOR)[: len(texts)]


def plain_keys(texts: Sequence[str]) -> list[str]:
    """Like `plain_spellings`, and a whole number also loses its leading zeros and its ".0"."""
    joined = _SEPARATOR + _SEPARATOR.join(plain_spellings(texts)) + _SEPARATOR
    joined = _ZERO_DECIMALS.sub("", _LEADING_ZEROS.sub(_SEPARATOR, joined))
    return joined.split(_SEPARATOR)[1 : len(texts) + 1]


def spell_levels(values: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's code, and the distinct canonical strings that the codes index."""
    spelled = np.array([spell(value) for value in values], dtype=object)
    codes, levels = pd.factorize(spelled)
    return codes.astype(np.int32), np.asarray(levels, dtype=object)


def commonest_first(levels: np.ndarray, counts: np.ndarray, least: int = 1) -> np.ndarray:
    """The levels with a count of `least` or more. Ties go by value, never by code."""
    kept = np.flatnonzero(counts >= least)
    ordered = sorted(zip((-counts[kept]).tolist(), levels[kept].tolist(), strict=True))
    return np.array([level for _, level in ordered], dtype=object)


def recode(codes: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Look codes up in ``mapping``, keeping -1 for missing."""
    return np.append(mapping, -1).astype(np.int32)[codes]


def as_numbers(levels: Iterable[str]) -> dict[str, str]:
    """Map the levels that a CSV reader parses to the spelling of what it makes of them."""
    numbers = {}
    for level in filter(_MAY_BE_NUMBER.fullmatch, levels):
        try:
            number = _TRUTH.get(level.lower()) or spell(
                int(level) if level.isdecimal() else float(level)
            )
        except ValueError:
            continue
        if number not in ("nan", "inf", "-inf"):
            numbers[level] = number
    return numbers
