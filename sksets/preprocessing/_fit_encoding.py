"""Learning the column encoding from the training sets, in bounded memory."""

import numpy as np

from sksets._data import Cells, SetArray, element_cells, row_hashes, windows
from sksets.preprocessing._encoding import Encoding, count_equals
from sksets.preprocessing._level_scales import fit_level_scales
from sksets.preprocessing._numbers import Moments, NumberScaler
from sksets.preprocessing._summaries import Profile, Summaries
from sksets.preprocessing._times import element_numbers, set_numbers
from sksets.preprocessing._vocabulary import Vocabulary, recode

_WINDOW_CELLS = 2**18
_SAMPLE_CELLS = 2**19
_MIN_SAMPLE_ROWS = 1024
_MIN_REPEATED_SHARE = 0.01
_MAX_LONG_FORMAT_NUMBERS = 4
_SUMMARY_SETS = 20_000
_SUMMARY_CELLS = 2**24


def fit_encoding(sets: SetArray, *, summaries: bool, keep_constant: bool) -> Encoding:
    """Learn scales and levels. The sets should be in an order unrelated to their content."""
    elements = _Survey(sets, set_level=False)
    features = _Survey(sets, set_level=True)
    repeated = seen = 0
    for window in windows(sets, max(1, _WINDOW_CELLS // sets.shape[1])):
        cells, set_cells = element_cells(window), window._set_cells()
        elements.add(element_numbers(cells, set_cells, window.sizes), cells)
        features.add(set_numbers(set_cells), set_cells)
        if seen * sets.shape[1] < _SAMPLE_CELLS:
            repeated += int((count_equals(row_hashes(cells), window.sizes) > 1).sum())
            seen += len(cells.numbers)

    n_sources = cells.numbers.shape[1] + cells.times.shape[1]
    is_one_category = n_sources == 0 and cells.codes.shape[1] == 1
    encoding = Encoding(
        scaler=elements.scaler(keep_constant),
        set_scaler=features.scaler(keep_constant),
        vocabularies=elements.vocabularies(),
        set_vocabularies=features.vocabularies(),
        level_scales=[],
        counts_rows=bool(repeated > _MIN_REPEATED_SHARE * seen) and not is_one_category,
        summaries=None,
    )
    encoding.level_scales = fit_level_scales(
        np.concatenate(elements.numbers)[:, : cells.numbers.shape[1]],
        recode(np.concatenate(elements.codes), encoding.lookups(sets).elements),
        [len(vocabulary) for vocabulary in encoding.vocabularies],
    )
    if summaries:
        _fit_summaries(encoding, sets, n_sources)
    return encoding


def summary_sample_size(n_statistics: int) -> int:
    """How many sets' statistics are held at once."""
    return min(_SUMMARY_SETS, max(_MIN_SAMPLE_ROWS, _SUMMARY_CELLS // max(n_statistics, 1)))


class _Survey:
    """Exact moments and level counts of the elements or the sets, and a sample of their rows."""

    def __init__(self, sets: SetArray, *, set_level: bool):
        n_rows = len(sets) if set_level else int(sets.sizes.sum())
        self.share = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // sets.shape[1]) / max(n_rows, 1)
        self.rng = np.random.default_rng(0)
        self.levels = sets._levels(set_level)
        self.counts = [np.zeros(len(levels) + 1, np.int64) for levels in self.levels]
        self.numbers: list[np.ndarray] = []
        self.codes: list[np.ndarray] = []

    def add(self, numbers: np.ndarray, cells: Cells) -> None:
        if not self.numbers:
            self.moments = Moments(numbers.shape[1])
        self.moments.add(numbers)
        for counts, codes in zip(self.counts, cells.codes.T, strict=True):
            np.add.at(counts, codes, 1)
        sampled = self.rng.random(len(numbers)) < self.share
        self.numbers.append(numbers[sampled])
        self.codes.append(cells.codes[sampled])

    def scaler(self, keep_constant: bool) -> NumberScaler:
        return NumberScaler.fit(self.moments, np.concatenate(self.numbers), keep_constant)

    def vocabularies(self) -> list[Vocabulary]:
        pairs = zip(self.levels, self.counts, strict=True)
        return [Vocabulary.fit(levels, counts[:-1]) for levels, counts in pairs]


def _fit_summaries(encoding: Encoding, sets: SetArray, n_sources: int) -> None:
    # Profiles suit the long format: a variable's name, its value and perhaps a time. On a wide
    # table they would drown the other statistics.
    scales = encoding.level_scales if n_sources <= _MAX_LONG_FORMAT_NUMBERS else []
    profiles = [
        Profile(column, scale.category, [j for j in range(n_sources) if j != scale.number])
        for column, scale in enumerate(scales, encoding.scaler.width)
    ]
    encoding.summaries = Summaries(
        [len(vocabulary) for vocabulary in encoding.vocabularies],
        [len(vocabulary) for vocabulary in encoding.set_vocabularies],
        profiles,
        *np.empty((3, 0)),
    )
    lookups = encoding.lookups(sets)

    def raw_statistics(view: SetArray) -> np.ndarray:
        return encoding.encode(view, lookups, np.float32, raw=True).statistics

    sample = sets[: summary_sample_size(raw_statistics(sets[:1]).shape[1])]
    raw = [raw_statistics(window) for window in windows(sample, encoding.window)]
    encoding.summaries.learn_scale(np.concatenate(raw))
