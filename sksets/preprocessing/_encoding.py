"""From a SetArray to the flat arrays that the networks read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksets._data import Cells, SetArray, element_cells, row_hashes, windows
from sksets.preprocessing._level_scales import LevelScale
from sksets.preprocessing._numbers import NumberScaler
from sksets.preprocessing._summaries import Profile, Summaries
from sksets.preprocessing._times import element_numbers, set_numbers
from sksets.preprocessing._vocabulary import Vocabulary, recode

_WINDOW_CELLS = 2**21


class Encoded(NamedTuple):
    """Elements set after set. An empty set has one null element, so attention has a key."""

    numbers: np.ndarray
    codes: np.ndarray
    set_numbers: np.ndarray
    set_codes: np.ndarray
    statistics: np.ndarray


class Lookups(NamedTuple):
    """Tables from the category codes of one SetArray, and of its views, to the model's."""

    elements: list[np.ndarray]
    sets: list[np.ndarray]


@dataclass
class Encoding:
    """What was learned about the columns.

    An element's numbers are the scaler's, those scaled within a level, one over the count of its
    equals in the set (per category, and for the whole row), and a flag for the null element.
    """

    scaler: NumberScaler
    set_scaler: NumberScaler
    vocabularies: list[Vocabulary]
    set_vocabularies: list[Vocabulary]
    level_scales: list[LevelScale]
    counts_rows: bool
    summaries: Summaries | None

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Encoding":
        """The inverse of ``dataclasses.asdict``."""
        summaries = state["summaries"]
        if summaries is not None:
            profiles = [Profile(**profile) for profile in summaries["profiles"]]
            summaries = Summaries(**summaries | {"profiles": profiles})
        return cls(
            NumberScaler(**state["scaler"]),
            NumberScaler(**state["set_scaler"]),
            [Vocabulary(**vocabulary) for vocabulary in state["vocabularies"]],
            [Vocabulary(**vocabulary) for vocabulary in state["set_vocabularies"]],
            [LevelScale(**scale) for scale in state["level_scales"]],
            state["counts_rows"],
            summaries,
        )

    @property
    def n_numbers(self) -> int:
        shares = len(self.vocabularies) + self.counts_rows
        return self.scaler.width + len(self.level_scales) + shares + 1

    @property
    def n_statistics(self) -> int:
        return 0 if self.summaries is None else len(self.summaries.kept)

    @property
    def window(self) -> int:
        """How many elements to encode at a time."""
        return max(1, _WINDOW_CELLS // (self.n_numbers + len(self.vocabularies) + 4))

    def lookups(self, sets: SetArray) -> Lookups:
        return Lookups(
            *(
                [known.lookup(levels) for known, levels in zip(own, given, strict=True)]
                for own, given in (
                    (self.vocabularies, sets._levels(False)),
                    (self.set_vocabularies, sets._levels(True)),
                )
            )
        )

    def encode(self, sets: SetArray, lookups: Lookups, dtype: Any, *, raw: bool = False) -> Encoded:
        """Encode sets. With `raw`, the statistics are not standardised."""
        sizes = sets.sizes
        n_elements = int(np.maximum(sizes, 1).sum())
        numbers = np.empty((n_elements, self.n_numbers), dtype)
        codes = np.zeros((n_elements, len(self.vocabularies)), np.int32)
        per_set, start = [], 0
        for window in windows(sets, self.window):
            stop = start + int(np.maximum(window.sizes, 1).sum())
            per_set.append(self._fill(window, lookups, numbers[start:stop], codes[start:stop], raw))
            start = stop
        return Encoded(numbers, codes, *map(np.concatenate, zip(*per_set, strict=True)))

    def _fill(
        self, sets: SetArray, lookups: Lookups, numbers: np.ndarray, codes: np.ndarray, raw: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Write the elements into `numbers` and `codes`, and return the arrays per set."""
        sizes, cells, set_cells = sets.sizes, element_cells(sets), sets._set_cells()
        known = recode(cells.codes, lookups.elements)
        if len(known) == len(numbers):
            codes[:] = known
            self._fill_numbers(cells, set_cells, sizes, known, numbers)
        else:
            real = (sizes > 0).repeat(np.maximum(sizes, 1))
            values = np.empty((len(known), numbers.shape[1]), numbers.dtype)
            self._fill_numbers(cells, set_cells, sizes, known, values)
            numbers[real], codes[real] = values, known
            numbers[~real] = np.arange(numbers.shape[1]) == numbers.shape[1] - 1
        scaled = np.empty((len(sizes), self.set_scaler.width), numbers.dtype)
        self.set_scaler.transform(set_numbers(set_cells), scaled)
        set_codes = recode(set_cells.codes, lookups.sets)
        if self.summaries is None:
            return scaled, set_codes, scaled[:, :0]
        statistics = self.summaries.compute(numbers, codes, sizes, scaled, set_codes)
        if not raw:
            statistics = self.summaries.standardise(statistics).astype(numbers.dtype)
        return scaled, set_codes, statistics

    def _fill_numbers(
        self, cells: Cells, set_cells: Cells, sizes: np.ndarray, codes: np.ndarray, out: np.ndarray
    ) -> None:
        values = element_numbers(cells, set_cells, sizes)
        self.scaler.transform(values, out[:, : self.scaler.width])
        extras = [scale.transform(values, codes) for scale in self.level_scales]
        keys = [*cells.codes.T, *([row_hashes(cells)] if self.counts_rows else [])]
        extras += [1 / count_equals(column, sizes) for column in keys]
        for column, extra in enumerate(extras, self.scaler.width):
            out[:, column] = extra
        out[:, -1] = 0


def count_equals(keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each element, how many in its set have its key."""
    offsets = np.arange(len(sizes), dtype=np.uint64).repeat(sizes) << np.uint64(32)
    keys = offsets + keys.astype(np.uint64)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]
