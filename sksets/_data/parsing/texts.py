"""A column of text as the values that it holds. Only its distinct texts are read."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sksets._data.parsing.dates import read_dates, read_durations
from sksets._data.parsing.formats import Format, Parsed
from sksets._data.parsing.numbers import read_numbers
from sksets._data.store.field import Field, missing_field
from sksets._data.store.table import Table, spaced

_LONGEST = 64  # characters. No number or date has more
_SAMPLED = 64  # texts, which rule out most kinds before all are read
_MIN_SAMPLED_SHARE = 0.2  # of them

_GAP = re.compile(
    r"None|(?i:|-+|[\u2013\u2014?.]|n/?a|n\.a\.|-?nan|<na>|nat|\(?null\)?|\\n|\(?blank\)?|missing"
    r"|unknown|#+|#[a-z][a-z0/ ]*[!?]?|err:\d+"  # with the error cells of spreadsheets
    r"|0000-00-00[ 0:]*)"  # and MySQL's empty date
)
_DIGIT = re.compile(r"\d")
_YES, _NO = {"yes", "y", "true", "t"}, {"no", "n", "false", "f"}
_SIGNS = str.maketrans("\u2212\u2019", "-'")


def _read_booleans(texts: list[str], counts: np.ndarray, style: str = "") -> list[Parsed]:
    words = [text.lower() for text in texts]
    # Two letters for one truth, as in "F" and "N", are the codes of something else.
    letters = {word for word in words if len(word) == 1} & (_YES | _NO)
    words = words if letters <= {"y", "n"} or letters <= {"t", "f"} else [""] * len(words)
    truths = dict.fromkeys([*_YES, "1"], 1.0) | dict.fromkeys([*_NO, "0"], 0.0)
    values = np.array([truths.get(word, np.nan) for word in words])
    field = Field("", "number", values[:, None], source="boolean")
    return [Parsed(Format("boolean"), field, ~np.isnan(values))]


# Of two that read as much, the earlier wins: "0" and "1" alone are numbers.
_READERS: dict[str, Callable[[list[str], np.ndarray, str], list[Parsed]]] = {
    "number": read_numbers,
    "boolean": _read_booleans,
    "datetime": read_dates,
    "duration": read_durations,
}


class Texts(NamedTuple):
    """The levels that some rows of a category have, but for placeholders such as "n/a"."""

    field: Field
    codes: np.ndarray
    texts: list[str]
    counts: np.ndarray

    @classmethod
    def of(cls, field: Field, counts: np.ndarray) -> Self:
        """`counts` says how many of the rows have each level."""
        cleaned = {code: _cleaned(field.levels[code]) for code in np.flatnonzero(counts).tolist()}
        kept = {code: text for code, text in cleaned.items() if not _GAP.fullmatch(text)}
        codes = np.array(list(kept), int)
        return cls(field, codes, list(kept.values()), counts[codes])

    def readings(self, kinds: tuple[str, ...] = tuple(_READERS), style: str = "") -> list[Parsed]:
        """Those of the kind that fits the most rows. Two mean that the texts do not tell."""
        sample = spaced(len(self.texts), _SAMPLED)
        some = [self.texts[j] for j in sample]
        best: list[Parsed] = []
        if not any(map(_DIGIT.search, some)):  # a quick way out for most categories
            kinds = tuple(kind for kind in kinds if kind == "boolean")
        for read in (_READERS[kind] for kind in kinds if some):
            found = read(some, self.counts[sample], style)
            if len(some) < len(self.texts):
                if found[0].is_alike.mean() < _MIN_SAMPLED_SHARE:
                    continue
                found = read(self.texts, self.counts, style)
            if self.counts @ found[0].is_alike > (self.counts @ best[0].is_alike if best else 0):
                best = found
        return best

    @property
    def has_digits(self) -> np.ndarray:
        return np.array([bool(_DIGIT.search(text)) for text in self.texts], bool)

    def column(self, parsed: Parsed | None, rows: Table) -> Field:
        """The column in these rows, in which all that was not read is missing."""
        like = parsed.field if parsed else missing_field("", "number", 0)
        by_code = np.full(len(self.field.levels) + 1, None, like.dtype)  # the last is for code -1
        by_code[self.codes] = like.read() if parsed else None
        values = np.zeros(rows.n_rows, like.dtype)  # the rows that no set holds take no memory
        for positions in rows.scan():
            values[positions] = by_code[self.field.read(positions)]
        return like.holding(values)._replace(name=self.field.name)

    def show(self, chosen: np.ndarray) -> str:
        """The commonest few of a mask, for a message."""
        order = np.flatnonzero(chosen)[np.argsort(-self.counts[chosen], kind="stable")]
        return ", ".join(repr(self.texts[j]) for j in order[:3])

    def describe_both(self, first: Parsed, second: Parsed) -> str:
        """The rest of a sentence about the column."""
        j = int(((first.field.read() != second.field.read()) & first.is_read).argmax())
        ways = [f"{str(p.field.read()[j])[:10]} with {p.format.style}" for p in (first, second)]
        fix = "pandas.to_datetime(..., format=...)"
        fix = fix if first.format.kind == "datetime" else "read_csv(..., thousands=, decimal=)"
        return (
            f"is ambiguous: {self.texts[j]!r} is {' and '.join(ways)}, and no other value tells "
            f"which is meant. Parse it with {fix}."
        )


def parse_exactly(field: Field, where: str) -> Field:
    """For times, cutoffs and targets, of which no value may be lost. Placeholders are missing.

    A column that holds mostly other words, or that is no text, comes back as it is.
    """
    if field.kind != "category":
        return field
    rows = Table.from_sizes("", [field], [len(field.matrix)])
    texts = Texts.of(field, rows.level_counts(field))
    found = texts.readings()
    if not texts.texts:
        return texts.column(None, rows)
    if not found or 2 * (texts.counts @ found[0].is_alike) <= texts.counts.sum():
        return field
    subject = f"Column {field.name!r} of {where}"
    if found[1:]:
        raise ValueError(f"{subject} {texts.describe_both(*found[:2])}")
    if not found[0].is_read.all():
        raise ValueError(f"{subject} {describe_unread(texts, found[0])}")
    return texts.column(found[0], rows)


def describe_unread(texts: Texts, parsed: Parsed) -> str:
    """The rest of a sentence about the column."""
    nouns = {"number": "numbers", "boolean": "yes and no", "datetime": "dates"}
    noun = nouns.get(parsed.format.kind, "durations")
    if not parsed.is_read.any():
        return (
            f"holds {noun} as text in a format that is not read, such as "
            f"{texts.show(~parsed.is_read)}. Convert it, as with pandas.to_datetime or to_numeric."
        )
    return (
        f"holds {noun} as text, such as {texts.show(parsed.is_read)}, but "
        f"{texts.counts @ ~parsed.is_read:,} of its rows do not read in the same way: "
        f"{texts.show(~parsed.is_read)}. Write them all in one format, unit and time zone, or "
        "leave those cells empty."
    )


def _cleaned(level: str) -> str:
    text = level.strip().removeprefix("'")[:_LONGEST]  # Excel's mark of a number as text
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_SIGNS)
