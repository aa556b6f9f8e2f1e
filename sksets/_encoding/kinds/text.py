"""Text as topics, which tell similar cells apart, and keywords, which the target picks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Store, Table, bags_of, group_numbers, incidence, split_words
from sksets._encoding.kinds.base import KindEncoder, KindInput, Parts, Scores, Width
from sksets._encoding.kinds.keywords import choose_keywords
from sksets._encoding.runs import to_tf_idf
from sksets._stored import Stored

_TOPICS = 24  # each is a column of every element
_MAX_GRAMS = 4096  # the commonest character n-grams, from which the topics are made
_MIN_GRAM_CELLS = 2  # an n-gram of one cell relates it to no other
_GRAM_LENGTHS = (2, 3, 4)
_MAX_TOPIC_CELLS = 20_000  # that the topics are learned from
_MAX_KEYWORD_ROWS = 200_000  # that the keywords are learned from


@dataclass
class TextEncoder(KindEncoder):
    """Text is stored as categories, so each distinct cell is encoded once."""

    columns: list["_Text"]

    def __post_init__(self) -> None:
        self.n_columns = len(self.columns)

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        columns, rows = [], next(table.chunks(_MAX_KEYWORD_ROWS), None)
        for position, field in enumerate(table.fields_of("category")):
            if not field.is_text or rows is None:
                continue
            codes = field.read(rows.positions)
            used, cells = np.unique(codes[codes >= 0], return_inverse=True)
            words = [split_words(text) for text in field.levels[used]]
            vocabulary, bags = bags_of(words)
            keywords: list[str] = []
            if scores is not None:
                owners, n_sets = rows.owners[codes >= 0], rows.first_set + len(rows.counts)
                holds = csr_matrix((np.ones(len(cells)), (owners, cells)), (n_sets, len(used)))
                groups = group_numbers(store)
                chosen = choose_keywords(holds @ bags, scores(n_sets), groups[:n_sets])
                keywords = [vocabulary[j] for j in chosen]
            # By value, since the codes depend on the rows that no set sees.
            sample = np.argsort(field.levels[used])[:: -(-len(used) // _MAX_TOPIC_CELLS) or 1]
            columns.append(_Text.fit(position, keywords, [words[j] for j in sample]))
        return cls(columns)

    @property
    def width(self) -> Width:
        return Width(ready=sum(column.width for column in self.columns))

    def transform(self, rows: KindInput) -> Parts:
        levels, codes = rows.cells.levels, rows.cells.codes
        parts = [
            text.lookup(levels[text.position], codes[:, text.position]) for text in self.columns
        ]
        return Parts(ready=np.concatenate(parts, axis=1))


@dataclass
class _Text(Stored):
    position: int  # among the table's category columns
    keywords: list[str]
    lengths: list[int]  # of the character n-grams
    grams: list[str]
    rarities: np.ndarray  # the IDF of each n-gram, by its name in stored models
    topics: np.ndarray  # (n_grams, n_topics)
    center: np.ndarray
    min_likeness: float = 0.35  # to a keyword. One slip in a word spoils about half its n-grams
    keyword_gain: float = 3.0  # a keyword is rare, and so it stands out among standard scores

    def __post_init__(self) -> None:
        self.width = self.topics.shape[1] + len(self.keywords)
        self.gram_numbers = {gram: number for number, gram in enumerate(self.grams)}
        self.last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @classmethod
    def fit(cls, position: int, keywords: list[str], cells: list[list[str]]) -> Self:
        """The topics are the main directions of the TF-IDF of these cells' commonest n-grams."""
        from sklearn.utils.extmath import randomized_svd  # serving does without scikit-learn

        vocabulary, bags = bags_of(cells)
        grams, counts = [_grams(word, _GRAM_LENGTHS) for word in vocabulary], Counter[str]()
        for own, n_cells in zip(grams, bags.getnnz(axis=0).tolist(), strict=True):
            counts.update(dict.fromkeys(own, n_cells))
        shared = (gram for gram in counts if counts[gram] >= _MIN_GRAM_CELLS)
        kept = sorted(shared, key=lambda gram: (-counts[gram], gram))[:_MAX_GRAMS]
        idf = np.log1p([len(cells) / counts[gram] for gram in kept])
        topics, center = np.zeros((0, 0), np.float32), np.zeros(0)
        if kept:
            numbers = {gram: number for number, gram in enumerate(kept)}
            weighted = to_tf_idf(bags @ incidence(grams, numbers), idf, damping=0)
            axes = randomized_svd(weighted, min(_TOPICS, *weighted.shape), random_state=0)[2].T
            scores = weighted @ axes
            # One spread for all, so that minor topics stay minor.
            spread = max(np.sqrt(scores.var(0).mean()), 1e-3)
            topics, center = (axes / spread).astype(np.float32), scores.mean(0) / spread
        return cls(position, keywords, list(_GRAM_LENGTHS), kept, idf, topics, center)

    def lookup(self, levels: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Zeros for a missing cell."""
        last = self.last  # all batches of one input share one array of levels
        if last is None or last[0] is not levels:
            is_known = np.arange(len(levels) + 1) == len(levels)
            last = self.last = levels, np.zeros((len(is_known), self.width), np.float32), is_known
        _, values, is_known = last
        new = np.unique(codes[~is_known[codes]])
        if len(new):
            values[new] = self._encode(levels[new])
            is_known[new] = True
        return values[codes]

    def _encode(self, texts: Iterable[str]) -> np.ndarray:
        vocabulary, bags = bags_of([split_words(text) for text in texts])
        grams = [_grams(word, self.lengths) for word in vocabulary]
        weighted = to_tf_idf(bags @ incidence(grams, self.gram_numbers), self.rarities, damping=0)
        topics = weighted @ self.topics - self.center
        # A cell holds a keyword as much as its closest word shares the keyword's n-grams.
        found = np.zeros((bags.shape[0], len(self.keywords)))
        for column, keyword in enumerate(self.keywords if vocabulary else ()):
            own = _grams(keyword, self.lengths)
            likeness = np.array([2 * len(own & other) / (len(own) + len(other)) for other in grams])
            likeness = np.where(likeness >= self.min_likeness, likeness, 0)
            found[:, column] = bags.multiply(likeness).max(axis=1).toarray().ravel()
        return np.concatenate([topics, self.keyword_gain * found], axis=1)


def _grams(word: str, lengths: Sequence[int]) -> set[str]:
    """The character n-grams of a word, which a misspelt or unseen one shares with known ones."""
    padded = f" {word} "
    if word.isdecimal():  # similar numbers do not mean similar things
        return {padded}
    return {padded[j : j + n] for n in lengths for j in range(len(padded) - n + 1)}
