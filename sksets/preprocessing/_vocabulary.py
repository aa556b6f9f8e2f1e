"""Categories to codes, by value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

UNKNOWN, MISSING, FIRST_LEVEL = 0, 1, 2

# In a column with more levels than this, those seen once count as unknown. They could only be
# memorised, and this way they teach the model what an unseen value means.
_KEEP_ALL_BELOW = 256


@dataclass
class Vocabulary:
    levels: list[str]  # the most frequent first

    @classmethod
    def fit(cls, levels: np.ndarray, counts: np.ndarray) -> "Vocabulary":
        kept = np.flatnonzero(counts >= (1 if np.count_nonzero(counts) < _KEEP_ALL_BELOW else 2))
        ordered = sorted(zip((-counts[kept]).tolist(), levels[kept].tolist(), strict=True))
        return cls([level for _, level in ordered])

    def __len__(self) -> int:
        return FIRST_LEVEL + len(self.levels)

    def lookup(self, levels: np.ndarray) -> np.ndarray:
        """A table from the input's codes to ours. Its last entry serves the missing code, -1."""
        codes = self._codes
        return np.array([*(codes.get(level, UNKNOWN) for level in levels), MISSING], dtype=np.int32)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels, FIRST_LEVEL)}


def recode(codes: np.ndarray, lookups: list[np.ndarray]) -> np.ndarray:
    recoded = np.empty(codes.shape, dtype=np.int32)
    for column, lookup in enumerate(lookups):
        recoded[:, column] = lookup[codes[:, column]]
    return recoded
