"""Text as topics, which tell similar cells apart, and keywords, which the target picks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Store, Table, split_words
from sksets._encoding.kinds.base import KindEncoder, Parts, Rows, Width
from sksets._encoding.kinds.keywords import choose_keywords

_TOPICS = 24
_MAX_GRAMS, _MIN_GRAM_CELLS = 4096, 2
_GRAM_LENGTHS = (2, 3, 4)
_MAX_TOPIC_CELLS, _MAX_KEYWORD_ROWS = 20_000, 200_000  # that each is learned from
# A word with one slip shares about half its letter sequences with the right one.
_MIN_LIKENESS = 0.35
_KEYWORD_GAIN = 3.0  # a keyword is rare, and at this size stands out among standard scores


class TextEncoder(KindEncoder):
    """Text is stored as categories, so each distinct cell is encoded once."""

    def __init__(self, columns: list[dict[str, Any]]):
        self.n_columns, self.columns = len(columns), [_Text(**column) for column in columns]

    @classmethod
    def fit(cls, table: Table, store: Store, target: np.ndarray | None) -> Self:
        columns, rows = [], next(table.chunks(_MAX_KEYWORD_ROWS), None)
        for position, field in enumerate(table.fields_of("category")):
            if not field.is_text or rows is None:
                continue
            codes = field.read(rows.positions)
            used, cells = np.unique(codes[codes >= 0], return_inverse=True)
            words = [split_words(text) for text in field.levels[used]]
            vocabulary, bags = _bags(words)
            keywords: list[str] = []
            if target is not None:
                owners, n_sets = rows.owners[codes >= 0], rows.first_set + len(rows.counts)
                holds = csr_matrix((np.ones(len(cells)), (owners, cells)), (n_sets, len(used)))
                groups = np.arange(len(store)) if store.groups is None else store.groups.to_numpy()
                chosen = choose_keywords(holds @ bags, target[:n_sets], groups[:n_sets])
                keywords = [vocabulary[j] for j in chosen]
            # By value, since the codes depend on the rows that no set sees.
            sample = np.argsort(field.levels[used])[:: -(-len(used) // _MAX_TOPIC_CELLS) or 1]
            column = {"position": position, "keywords": keywords, "lengths": list(_GRAM_LENGTHS)}
            column |= {"min_likeness": _MIN_LIKENESS, "keyword_gain": _KEYWORD_GAIN}
            columns.append(column | _fit_topics([words[j] for j in sample]))
        return cls(columns)

    @property
    def width(self) -> Width:
        return Width(ready=sum(column.width for column in self.columns))

    def transform(self, rows: Rows) -> Parts:
        levels, codes = rows.cells.levels, rows.cells.codes
        parts = [
            text.lookup(levels[text.position], codes[:, text.position]) for text in self.columns
        ]
        return Parts(ready=np.concatenate(parts, axis=1))

    def state(self) -> dict[str, Any]:
        return {"columns": [column.state() for column in self.columns]}


class _Text:
    def __init__(
        self,
        position: int,  # among the table's category columns
        keywords: list[str],
        lengths: list[int],
        min_likeness: float,
        keyword_gain: float,
        grams: list[str],
        rarities: np.ndarray,
        topics: np.ndarray,  # (n_grams, n_topics)
        center: np.ndarray,
    ):
        self.position, self.keywords, self.lengths = position, keywords, lengths
        self.min_likeness, self.keyword_gain = min_likeness, keyword_gain
        self.grams, self.rarities, self.topics, self.center = grams, rarities, topics, center
        self.width = topics.shape[1] + len(keywords)
        self.gram_numbers = {gram: number for number, gram in enumerate(grams)}
        self.last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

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

    def state(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "keywords": self.keywords,
            "lengths": self.lengths,
            "min_likeness": self.min_likeness,
            "keyword_gain": self.keyword_gain,
            "grams": self.grams,
            "rarities": self.rarities,
            "topics": self.topics,
            "center": self.center,
        }

    def _encode(self, texts: Iterable[str]) -> np.ndarray:
        vocabulary, bags = _bags([split_words(text) for text in texts])
        grams = [_grams(word, self.lengths) for word in vocabulary]
        topics = (
            _weighted(bags, grams, self.gram_numbers, self.rarities) @ self.topics - self.center
        )
        found = np.zeros((bags.shape[0], len(self.keywords)))
        for column, keyword in enumerate(self.keywords if vocabulary else ()):
            own = _grams(keyword, self.lengths)
            likeness = np.array([2 * len(own & other) / (len(own) + len(other)) for other in grams])
            likeness = np.where(likeness >= self.min_likeness, likeness, 0)
            found[:, column] = bags.multiply(likeness).max(axis=1).toarray().ravel()
        return np.concatenate([topics, self.keyword_gain * found], axis=1)


def _grams(word: str, lengths: Sequence[int]) -> set[str]:
    """The letter sequences of a word, which a misspelt or unseen one shares with known ones."""
    padded = f" {word} "
    if word.isdecimal():  # similar numbers do not mean similar things
        return {padded}
    return {padded[j : j + n] for n in lengths for j in range(len(padded) - n + 1)}


def _incidence(lists: Sequence[Iterable[str]], numbers: dict[str, int]) -> csr_matrix:
    """A row per list, with a one for each known item in it."""
    rows = [sorted({numbers[item] for item in items if item in numbers}) for items in lists]
    columns, offsets = np.fromiter(chain(*rows), np.int64), np.cumsum([0, *map(len, rows)])
    return csr_matrix((np.ones(len(columns)), columns, offsets), (len(rows), len(numbers)))


def _bags(cells: list[list[str]]) -> tuple[list[str], csr_matrix]:
    vocabulary = sorted(set(chain.from_iterable(cells)))
    return vocabulary, _incidence(cells, {word: number for number, word in enumerate(vocabulary)})


def _weighted(
    bags: csr_matrix, grams: list[set[str]], numbers: dict[str, int], rarities: np.ndarray
) -> csr_matrix:
    """TF-IDF of the cells' letter sequences."""
    weighted = bags @ _incidence(grams, numbers)
    weighted.data *= rarities[weighted.indices]
    cells = np.arange(weighted.shape[0]).repeat(np.diff(weighted.indptr))
    weighted.data /= np.sqrt(np.bincount(cells, weighted.data**2))[cells]
    return weighted


def _fit_topics(cells: list[list[str]]) -> dict[str, Any]:
    from sklearn.utils.extmath import randomized_svd  # serving does without scikit-learn

    vocabulary, bags = _bags(cells)
    grams, counts = [_grams(word, _GRAM_LENGTHS) for word in vocabulary], Counter[str]()
    for own, n_cells in zip(grams, bags.getnnz(axis=0).tolist(), strict=True):
        counts.update(dict.fromkeys(own, n_cells))
    common = sorted((-n, gram) for gram, n in counts.items() if n >= _MIN_GRAM_CELLS)[:_MAX_GRAMS]
    kept = [gram for _, gram in common]
    rarities = np.array([np.log1p(len(cells) / -negative) for negative, _ in common])
    topics, center = np.zeros((len(kept), 0)), np.zeros(0)
    if kept:
        weighted = _weighted(bags, grams, {gram: j for j, gram in enumerate(kept)}, rarities)
        topics = randomized_svd(weighted, min(_TOPICS, *weighted.shape), random_state=0)[2].T
        scores = weighted @ topics
        spread = max(np.sqrt(scores.var(0).mean()), 1e-3)  # one for all, so minor topics stay minor
        topics, center = topics / spread, scores.mean(0) / spread
    return {
        "grams": kept,
        "rarities": rarities,
        "topics": topics.astype(np.float32),
        "center": center,
    }
