"""Text as topics, which tell similar cells apart, and keywords, which the target picks."""

from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from sksets._data import Field, Store, Table, bags_of, cuts_by_size, incidence, split_words
from sksets._encoding.kinds.base import Coded, KindEncoder, KindInput, Parts, Scores, Width
from sksets._encoding.kinds.keywords import choose_keywords
from sksets._encoding.runs import to_tf_idf
from sksets._encoding.sharing import MIN_KEYS, key_numbers
from sksets._stored import Stored

_TOPICS = 24  # each is a column of every element
_MAX_GRAMS = 4096  # the commonest character n-grams, from which the topics are made
_MIN_GRAM_CELLS = 2  # an n-gram of one cell relates it to no other
_GRAM_LENGTHS = (2, 3, 4)
# What the topics and the keywords are learned from. The characters bound the memory of long texts.
_MAX_TOPIC_CELLS, _MAX_TOPIC_CHARACTERS = 20_000, 2**23
_MAX_KEYWORD_ROWS, _MAX_KEYWORD_CHARACTERS = 200_000, 2**27
_BATCH_CHARACTERS = 2**20  # that are encoded at once


@dataclass
class TextEncoder(KindEncoder):
    """Text is stored as categories, so each distinct cell is encoded once."""

    columns: list["_Text"]

    def __post_init__(self) -> None:
        self.n_columns = len(self.columns)

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        columns = [
            _fit_column(position, field, table, store, scores)
            for position, field in enumerate(table.fields_of("category"))
            if field.is_text and table.sizes.any()
        ]
        return cls(columns)

    @property
    def width(self) -> Width:
        return Width(ready=sum(column.width for column in self.columns))

    def transform(self, rows: KindInput) -> Parts:
        levels, codes = rows.cells.levels, rows.cells.codes
        parts = [
            text.lookup(levels[text.position], codes[:, text.position]) for text in self.columns
        ]
        return Parts(ready=parts)


@dataclass
class _Text(Stored):
    position: int  # among the table's category columns
    keywords: list[str]
    lengths: list[int]  # of the character n-grams
    grams: list[str]
    rarities: np.ndarray  # the IDF of each n-gram, by its name in stored models
    topics: np.ndarray  # (n_grams, n_topics)
    center: np.ndarray
    max_length: int | None = None  # the characters of a cell that are read. Only old models stop
    min_likeness: float = 0.35  # to a keyword. One slip in a word spoils about half its n-grams
    keyword_gain: float = 3.0  # a keyword is rare, and so it stands out among standard scores

    def __post_init__(self) -> None:
        self.width = self.topics.shape[1] + len(self.keywords)
        # The n-grams of the topics come first, and then any others that the keywords have.
        of_keywords = [_grams(keyword, self.lengths) for keyword in self.keywords]
        all_grams = dict.fromkeys(chain(self.grams, *of_keywords))
        self.gram_numbers = {gram: number for number, gram in enumerate(all_grams)}
        self.in_keywords = incidence(of_keywords, self.gram_numbers)
        self.last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @classmethod
    def fit(cls, position: int, keywords: list[str], cells: np.ndarray, by_key: csr_matrix) -> Self:
        """The topics are the main directions of the TF-IDF of these cells' commonest n-grams.

        `by_key` is (n_keys, n_cells), and says who has each. One key's own n-grams are dropped.
        """
        from sklearn.utils.extmath import randomized_svd  # serving does without scikit-learn

        vocabulary, bags = bags_of(map(split_words, cells))
        counts = Counter[str]()
        for word, n_cells in zip(vocabulary, bags.getnnz(axis=0).tolist(), strict=True):
            counts.update(dict.fromkeys(_grams(word, _GRAM_LENGTHS), n_cells))
        repeated = (gram for gram in counts if counts[gram] >= _MIN_GRAM_CELLS)
        commonest = sorted(repeated, key=lambda gram: (-counts[gram], gram))[:_MAX_GRAMS]
        numbers = {gram: number for number, gram in enumerate(commonest)}
        in_cells = bags @ incidence((_grams(word, _GRAM_LENGTHS) for word in vocabulary), numbers)
        n_holding = (by_key @ in_cells).getnnz(axis=0)
        shared = np.flatnonzero(n_holding >= min(MIN_KEYS, by_key.shape[0]))
        kept = [commonest[number] for number in shared]

        idf = np.log1p([len(cells) / counts[gram] for gram in kept])
        topics, center = np.zeros((0, 0), np.float32), np.zeros(0)
        if kept:
            weighted = to_tf_idf(in_cells[:, shared], idf, damping=0)
            axes = randomized_svd(weighted, min(_TOPICS, *weighted.shape), random_state=0)[2].T
            scores = weighted @ axes
            # One spread for all, so that minor topics stay minor.
            spread = max(np.sqrt(scores.var(0).mean()), 1e-3)
            topics, center = (axes / spread).astype(np.float32), scores.mean(0) / spread
        return cls(position, keywords, list(_GRAM_LENGTHS), kept, idf, topics, center)

    def lookup(self, levels: np.ndarray, codes: np.ndarray) -> Coded:
        """Zeros for a missing cell."""
        last = self.last  # all batches of one input share one array of levels
        if last is None or last[0] is not levels:
            is_known = np.arange(len(levels) + 1) == len(levels)
            last = self.last = levels, np.zeros((len(is_known), self.width), np.float32), is_known
        _, values, is_known = last
        places, used = pd.factorize(codes)
        new = used[~is_known[used]]
        cuts = cuts_by_size(_lengths(levels[new]), _BATCH_CHARACTERS, np.zeros_like(new))
        for batch in np.split(new, cuts) if len(new) else ():
            values[batch] = self._encode(levels[batch])
            is_known[batch] = True
        return Coded(values[used], places)

    def _encode(self, texts: np.ndarray) -> np.ndarray:
        vocabulary, bags = bags_of(split_words(text[: self.max_length]) for text in texts)
        grams = [_grams(word, self.lengths) for word in vocabulary]
        in_words = incidence(grams, self.gram_numbers)
        weighted = to_tf_idf(bags @ in_words[:, : len(self.grams)], self.rarities, damping=0)
        topics = weighted @ self.topics - self.center

        # A cell holds a keyword as much as its closest word shares the keyword's n-grams.
        n_shared = (in_words @ self.in_keywords.T).toarray()
        likeness = 2 * n_shared / (_lengths(grams)[:, None] + self.in_keywords.getnnz(axis=1))
        likeness[likeness < self.min_likeness] = 0
        alike = np.flatnonzero(likeness.any(1))
        cells, words = bags[:, alike].nonzero()
        found = np.zeros((len(texts), len(self.keywords)))
        np.maximum.at(found, cells, likeness[alike[words]])
        return np.concatenate([topics, self.keyword_gain * found], axis=1)


def _fit_column(
    position: int, field: Field, table: Table, store: Store, scores: Scores | None
) -> _Text:
    """From the rows of the first sets. Those of long texts are fewer."""
    counts = table.level_counts(field)
    n_characters = counts[counts > 0] @ _lengths(field.levels[counts > 0])
    affordable = _MAX_KEYWORD_CHARACTERS / max(n_characters, 1) * table.sizes.sum()
    rows = next(table.chunks(int(np.clip(affordable, 1, _MAX_KEYWORD_ROWS))))
    codes, n_sets = field.read(rows.positions), rows.first_set + len(rows.counts)
    used, cells = np.unique(codes[codes >= 0], return_inverse=True)
    texts, owners, keys = field.levels[used], rows.owners[codes >= 0], key_numbers(store)
    ones, keywords = np.ones(len(cells)), list[str]()
    if scores is not None:
        vocabulary, bags = bags_of(map(split_words, texts))
        by_set = csr_matrix((ones, (owners, cells)), (n_sets, len(used)))
        chosen = choose_keywords(by_set @ bags, scores(n_sets), keys[:n_sets])
        keywords = [vocabulary[j] for j in chosen]

    # By value, since the codes depend on the rows that no set sees.
    step = max(len(used) / _MAX_TOPIC_CELLS, _lengths(texts).sum() / _MAX_TOPIC_CHARACTERS, 1)
    sample = np.argsort(texts)[:: int(np.ceil(step))]
    by_key = csr_matrix((ones, (keys[owners], cells)), (keys.max() + 1, len(used)))
    return _Text.fit(position, keywords, texts[sample], by_key[:, sample])


def _lengths(texts: Iterable[Sized]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64)


def _grams(word: str, lengths: Sequence[int]) -> set[str]:
    """The character n-grams of a word, which a misspelt or unseen one shares with known ones."""
    padded = f" {word} "
    if word.isdecimal():  # similar numbers do not mean similar things
        return {padded}
    return {padded[j : j + n] for n in lengths for j in range(len(padded) - n + 1)}
