"""Splitting text into words, and telling text from categories."""

import re
import unicodedata

import numpy as np

from sksets._data.store.store import Store

MAX_TEXT_LENGTH = 2000  # characters of a cell. The rest is ignored
# A column is text if it has this many distinct values, most of them with several words.
_MIN_TEXT_VALUES, _MIN_WORDS = 50, 2
_SAMPLED_VALUES = 1000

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
    sample = np.sort(values)[:: -(-len(values) // _SAMPLED_VALUES)]
    phrases = (split_words(_CODE.sub(" ", value[:MAX_TEXT_LENGTH])) for value in sample)
    counts = [sum(len(word) > 1 for word in words) for words in phrases]
    return bool(np.median(counts) >= _MIN_WORDS)
