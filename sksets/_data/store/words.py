"""Splitting text into words, listing those of each cell, and telling text from categories."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import chain, repeat

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import SAMPLED_VALUES
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table

# Characters of a cell. A longer one has nearly every word, and a model reads only which it has.
_MAX_TEXT_LENGTH = 100_000
_SAMPLED_CHARACTERS = 2000  # of a cell, which show whether it has words
# A column is text if it has this many distinct values, most of them with several words.
_MIN_TEXT_VALUES, _MIN_WORDS = 50, 2

# Thai, Lao, Myanmar, Khmer, kana and Chinese characters, which are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# \w would do, but it splits words at the vowel signs of many scripts.
_LETTER = rf"[^\s\d\x00-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f{_UNSPACED}]"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|({_LETTER}+|\d+)")
_CODE = re.compile(r"[a-zA-Z]*\d[a-zA-Z\d]*")


def split_words(text: str) -> list[str]:
    """Runs of letters or of digits, in lower case. Where there are no spaces, pairs of letters."""
    words = []
    for run, word in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        words += [word] if word else [run[j : j + 2] for j in range(max(1, len(run) - 1))]
    return words


def incidence(lists: Iterable[Iterable[str]], numbers: dict[str, int]) -> csr_matrix:
    """A row per list, with a one for each known item in it."""
    # Unknown items go to one more column, which is quicker than a test for each.
    unknown = repeat(len(numbers))
    rows = [list(map(numbers.get, items, unknown)) for items in lists]
    columns = np.fromiter(chain.from_iterable(rows), np.int64)
    offsets, shape = np.cumsum([0, *map(len, rows)]), (len(rows), len(numbers) + 1)
    found = csr_matrix((np.ones(len(columns), bool), columns, offsets), shape)[:, :-1]
    found.sum_duplicates()
    return found.astype(np.float64)


def bags_of(cells: Iterable[Iterable[str]]) -> tuple[list[str], csr_matrix]:
    """All the words in order, and a row per cell with a one for each of its words.

    The cells are read one at a time, and share one copy of each word, so long ones fit in memory.
    """
    copies: dict[str, str] = {}
    distinct = [[copies.setdefault(word, word) for word in set(cell)] for cell in cells]
    vocabulary = sorted(copies)
    return vocabulary, incidence(distinct, {word: number for number, word in enumerate(vocabulary)})


def check_text_length(store: Store, names: Collection[str]) -> None:
    """Refuse too long a cell in the named columns, which are read as words."""
    for table, field in store.columns:
        is_read = field.name in names and field.kind == "category"  # a blank one is of numbers
        texts = _held_levels(table, field) if is_read else field.levels[:0]
        if (longest := max(map(len, texts), default=0)) > _MAX_TEXT_LENGTH:
            refuse(
                "long_text",
                f"Column {field.name!r} has a text of {longest:,} characters, and the limit on the "
                f"length of one is {_MAX_TEXT_LENGTH:,}. Split long texts into several rows, such "
                "as one per page, or pass their embeddings.",
            )


def text_columns(store: Store) -> set[str]:
    """The columns that ``text_features="auto"`` reads as words."""
    return {
        field.name
        for table, field in store.columns
        if field.holds_text and looks_like_text(_held_levels(table, field))
    }


def _held_levels(table: Table, field: Field) -> np.ndarray:
    return field.levels[table.union().rows.level_counts(field) > 0]


def looks_like_text(values: np.ndarray) -> bool:
    """Whether some distinct values are phrases. Numbers and codes such as A17 are no words."""
    if len(values) < _MIN_TEXT_VALUES:
        return False
    sample = np.sort(values)[:: -(-len(values) // SAMPLED_VALUES)]
    phrases = (split_words(_CODE.sub(" ", value[:_SAMPLED_CHARACTERS])) for value in sample)
    counts = [sum(len(word) > 1 for word in words) for words in phrases]
    return bool(np.median(counts) >= _MIN_WORDS)
