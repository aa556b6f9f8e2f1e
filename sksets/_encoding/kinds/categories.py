"""Categories as codes, matched by value, and how rare each value is within its set."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksets._data import Store, Table, commonest_first
from sksets._encoding.kinds.base import KindEncoder, KindInput, Parts, Scores, Width, has_context
from sksets._encoding.sharing import MIN_KEYS, keys_holding

# The codes of every stored model: unknown, missing, then the levels.
UNKNOWN, MISSING, FIRST_LEVEL = range(3)

# In text, or with more levels than this, those seen once count as unknown. They could only be
# memorised, and this way they teach the model what an unseen value means.
_KEEP_ALL_BELOW = 256
# A history has many sets but few keys, and the embedding of a rare level would identify its key.
_MIN_HISTORY_KEYS = 8  # that hold a level. Rarer ones are still counted as items
_ALWAYS_EMBEDDED = 64  # the commonest levels, if any two keys hold them


def level_flags(codes: np.ndarray, n_levels: list[int]) -> np.ndarray:
    """A column for each of the commonest levels of each category."""
    flags = [codes[:, [j]] == FIRST_LEVEL + np.arange(n) for j, n in enumerate(n_levels)]
    return np.concatenate([np.empty((len(codes), 0), bool), *flags], axis=1)


@dataclass
class CategoryEncoder(KindEncoder):
    levels: list[list[str]]  # of each column, the commonest first
    within_set: bool  # whether to tell each element how many of its set share its level

    def __post_init__(self) -> None:
        self.n_columns = len(self.levels)
        self._codes = [
            {level: j for j, level in enumerate(own, FIRST_LEVEL)} for own in self.levels
        ]
        self._last: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        levels = []
        for field in table.fields_of("category"):
            counts = table.level_counts(field)
            keep_all = np.count_nonzero(counts) < _KEEP_ALL_BELOW and not field.is_text
            least = 1 if keep_all else 2
            levels.append(commonest_first(field.levels, counts, least).tolist())
        return cls(levels, has_context(table, store))

    def shared_in(self, table: Table, store: Store) -> Self:
        """Without the levels that too few of these sets' keys hold, which then count as unknown."""
        is_dated = table.time is not None or store.cutoffs is not None
        levels = []
        for field, known in zip(table.fields_of("category"), self.levels, strict=True):
            n_holding, n_keys = keys_holding(table, field, store)
            kept = set(field.levels[n_holding >= min(MIN_KEYS, n_keys)].tolist())
            if is_dated:
                kept &= {*known[:_ALWAYS_EMBEDDED], *field.levels[n_holding >= _MIN_HISTORY_KEYS]}
            levels.append([level for level in known if level in kept])
        return replace(self, levels=levels)

    @property
    def width(self) -> Width:
        n_levels = tuple(FIRST_LEVEL + len(own) for own in self.levels)
        return Width(ready=self.n_columns * self.within_set, n_levels=n_levels)

    def transform(self, rows: KindInput) -> Parts:
        given = rows.cells.codes
        codes = np.empty(given.shape, np.int32)
        for j, levels in enumerate(rows.cells.levels):
            codes[:, j] = self._recoding(j, levels)[given[:, j]]
        if not self.within_set:
            return Parts(codes=codes)
        # A value that k elements of a set share gives each 1/k, so a sum counts distinct values.
        shares = [1 / count_repeats(column, rows.sizes) for column in given.T]
        return Parts(ready=np.column_stack(shares), codes=codes)

    def _recoding(self, column: int, levels: np.ndarray) -> np.ndarray:
        """A table from the input's codes to ours. Its last entry serves the missing code, -1."""
        last = self._last.get(column)  # all batches of one input share one array of levels
        if last is None or last[0] is not levels:
            codes = [self._codes[column].get(level, UNKNOWN) for level in levels]
            last = self._last[column] = levels, np.array([*codes, MISSING], np.int32)
        return last[1]


def count_repeats(keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each element, how many elements of its set have the same key, itself included."""
    offsets = np.arange(len(sizes), dtype=np.uint64).repeat(sizes) << np.uint64(32)
    keys = offsets + keys.astype(np.uint64)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]
