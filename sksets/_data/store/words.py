"""Splitting text into words, listing those of each cell, and telling text from categories."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data.checks.warning import SAMPLED_VALUES
from sksets._data.store.store import Store

MAX_TEXT_LENGTH = 2000  # characters of a cell. The rest is ignored
# A column is text if it has this many distinct values, most of them with several words.
_MIN_TEXT_VALUES, _MIN_WORDS = 50, 2

# Thai, Lao, Myanmar, Khmer, kana and Chinese characters, which are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# \w would do, but it splits words at the vowel signs of many scripts.
_LETTER = rf"[^\s\d\x00-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f{_UNSPACED}]"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|{_LETTER}+|\d+")
_CODE = re.compile(r"[a-zA-Z]*\d[a-zA-Z\d]*")


def split_words(text: str) -> list[str]:
    """Runs of letters or of digits, in lower case. Where there are no spaces, pairs of letters."""
    words = []
    for match in _TOKEN.finditer(unicodedata.normalize("NFKC", text[:MAX_TEXT_LENGTH]).casefold()):
        run = match[0]
        words += [run[j : j + 2] for j in range(max(1, len(run) - 1))] if match[1] else [run]
    return words


def incidence(lists: Sequence[Iterable[str]], numbers: dict[str, int]) -> csr_matrix:
    """A row per list, with a one for each known item in it."""
    rows = [sorted({numbers[item] for item in items if item in numbers}) for items in lists]
    columns, offsets = np.fromiter(chain(*rows), np.int64), np.cumsum([0, *map(len, rows)])
    return csr_matrix((np.ones(len(columns)), columns, offsets), (len(rows), len(numbers)))


def bags_of(cells: list[list[str]]) -> tuple[list[str], csr_matrix]:
    """All the words in order, and a row per cell with a one for each of its words."""
    vocabulary = sorted(set(chain.from_iterable(cells)))
    return vocabulary, incidence(cells, {word: number for number, word in enumerate(vocabulary)})


def text_columns(store: Store) -> set[str]:
    """The columns that ``text_features="auto"`` reads as words."""
    return {
        field.name
        for table, field in store.columns
        if field.source == "text" and looks_like_text(field.levels[table.level_counts(field) > 0])
    }


def looks_like_text(values: np.ndarray) -> bool:
    """Whether some distinct values are phrases. Numbers and codes such as A17 are no words."""
    if len(values) < _MIN_TEXT_VALUES:
        return False
    sample = np.sort(values)[:: -(-len(values) // SAMPLED_VALUES)]
    phrases = (split_words(_CODE.sub(" ", value[:MAX_TEXT_LENGTH])) for value in sample)
    counts = [sum(len(word) > 1 for word in words) for words in phrases]
    return bool(np.median(counts) >= _MIN_WORDS)
