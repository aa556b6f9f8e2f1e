"""Fitting the shape path. Small fits choose what the waves read, and then one large fit follows.

An element's columns come in *groups*, and a group's *scale* is how fast the waves run through it.
An energy wants the surroundings alone, a drawing the positions too, and a column of noise nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sksets._model import Inputs, NetworkSpec, PaddedChunk, SetBatch
from sksets._paths.base import PathData
from sksets._paths.least_squares import Solution, solve_by_folds, solve_leaving_one_out
from sksets._paths.ridge import tamed_target
from sksets._paths.shape_waves import Waves

MAX_SETS = 8192  # an exact solution costs the cube of the sets, or of the waves
_PENALTIES = [10 ** (step / 2) for step in range(-16, 5)]
_LEVELS = 18  # codes of a category that are told apart
_SET_COLUMNS_GAIN = 0.1  # as features. The pooled waves vary about as little from set to set

# The small fits.
_TRIAL_WAVES, _TRIAL_SETS, _TRIAL_ELEMENTS = 256, (128, 600), 2**14
_SCALES = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)  # radians for a group's usual spread
_MIN_GAIN = 0.01  # the share of the error that a change must save
_MIN_GAIN_OF_SUM = 0.05  # as a sum goes far wrong on larger sets, unless the target is one

# The large one takes as many waves as fit into so many seconds, or into its share of `max_time`.
_SECONDS, _WAVES = 8.0, (256, 4096)
_LONE_WEIGHT = 0.003  # of a set of one element's copies. Ten times as much costs accuracy
_WAVES_PER_SET = 4  # more add nothing
_SECONDS_PER_WAVE = 7e-9  # and element, on one core of a recent server
_SECONDS_PER_PRODUCT = 7e-11  # in the solution


class Choice(NamedTuple):
    """What the waves read."""

    scales: tuple[int, ...]  # for each group, its index among `_SCALES`
    favours_leading: bool  # components of the surroundings, even more than the encoding does
    is_sum: bool


def least_seconds(sizes: np.ndarray) -> np.ndarray:
    """For each of the first sets."""
    return 2 * _WAVES[0] * (_SECONDS_PER_WAVE * sizes + 4 * _WAVES[0] * _SECONDS_PER_PRODUCT)


def fit_shape(data: PathData) -> tuple[Waves, Solution]:
    trials = _Trials(data)
    choice = trials.best_choice()
    waves = trials.waves(choice, _affordable_waves(data))
    rows = np.arange(len(data))
    features = _features(data, waves, data.batches(rows), len(data))
    return waves, _solve(data, features, trials.lone_elements(waves, choice))[1]


class _Trials:
    """Small fits on the first sets."""

    def __init__(self, data: PathData):
        self.data, sizes = data, data.problem.sizes
        count = int(np.clip(sizes.cumsum().searchsorted(_TRIAL_ELEMENTS), *_TRIAL_SETS))
        self.rows = np.arange(min(count, len(data)))
        self.batches = list(data.batches(self.rows))
        self.step = max(1, int(sizes[self.rows].sum() // (2 * _TRIAL_ELEMENTS)))
        self.spreads = _spreads([batch for _, batch in self.batches])
        self.groups = _groups(data.problem.spec)
        self.error = cache(self._error)

    def best_choice(self) -> Choice:
        """Change one thing at a time, for as long as that pays."""
        may_be_sum = self.data.objective.kind in ("values", "quantiles")
        best, previous = Choice((2, 0, 0, 0), False, False), None
        while best != previous:
            previous = best
            if may_be_sum:
                best = min(best._replace(is_sum=False), best._replace(is_sum=True), key=self.error)
            for group, columns in enumerate(self.groups):
                if self.spreads[columns].any():
                    best = self._better(best, *_other_scales(best, group))
            best = self._better(best, best._replace(favours_leading=not best.favours_leading))
        return best

    def waves(self, choice: Choice, count: int) -> Waves:
        spec, rng = self.data.problem.spec, torch.Generator().manual_seed(self.data.seed)
        (table,), features = spec.tables, spec.features
        scales = torch.zeros(len(self.spreads))
        for columns, index in zip(self.groups, choice.scales, strict=True):
            is_leading = choice.favours_leading and columns == self.groups[0]
            emphasis = self.spreads[columns] if is_leading else (self.spreads[columns] > 0).float()
            spread = (emphasis * self.spreads[columns]).norm().clamp(min=1e-6)
            scales[columns] = _SCALES[index] * emphasis / spread
        numbers = torch.randn(len(scales), count, generator=rng) * scales[:, None]
        of_elements, of_sets = numbers.split([table.n_numbers, features.n_numbers])
        angles = _angles(len(table.n_levels), count, rng)
        set_angles = _angles(len(features.n_levels), count, rng) * bool(choice.scales[-1])

        n_of_sets = features.n_numbers + len(features.n_levels)
        gains = [
            torch.full([2 * count], count**-0.5),
            torch.ones(_LEVELS * len(table.n_levels)),
            torch.full(
                [features.n_numbers + _LEVELS * len(features.n_levels)],
                _SET_COLUMNS_GAIN / max(n_of_sets, 1) ** 0.5,
            ),
        ]
        return Waves(
            directions=torch.cat([of_elements, angles, of_sets, set_angles]),
            levels=torch.arange(_LEVELS),
            summed_size=torch.tensor(spec.typical_size * choice.is_sum, dtype=torch.float64),
            gains=torch.cat(gains).double(),
        )

    def lone_elements(self, waves: Waves, choice: Choice) -> tuple[Tensor, float]:
        """The features of sets that hold copies of one element, and the weight of such a set.

        Where all sets have the same parts, one part could add any amount that another takes away.
        That would ruin explanations. So these sets are asked, very gently, for the mean target.
        """
        rng, sizes = np.random.default_rng(self.data.seed), self.data.problem.sizes[self.rows]
        batches = [(positions, _one_element_each(own, rng)) for positions, own in self.batches]
        features = _features(self.data, waves, batches, len(sizes), step=int(sizes.max()) + 1)
        return features, _LONE_WEIGHT * self.error(choice) ** 2 / max(sizes.mean(), 1)

    def _better(self, best: Choice, *others: Choice) -> Choice:
        other = min(others, key=self.error)
        return other if self.error(other) < (1 - _MIN_GAIN) * self.error(best) else best

    def _error(self, choice: Choice) -> float:
        waves = self.waves(choice, _TRIAL_WAVES)
        features = _features(self.data, waves, self.batches, len(self.rows), self.step)
        error, _ = _solve(self.data, features)
        return error * (1 + _MIN_GAIN_OF_SUM * choice.is_sum)


def _other_scales(choice: Choice, group: int) -> list[Choice]:
    """The next scales. A group that is not read yet gets a wider trial."""
    now = choice.scales[group]
    indices = [own for own in (now - 1, now + 1) if own < len(_SCALES)] if now else [2, 4]
    before, after = choice.scales[:group], choice.scales[group + 1 :]
    return [choice._replace(scales=(*before, index, *after)) for index in indices]


def _groups(spec: NetworkSpec) -> list[slice]:
    """Of the numbers: the surroundings, the shells, the element's own, and its set's."""
    stop = spec.tables[0].n_numbers
    shells, surroundings = stop - spec.n_shape_columns, stop - spec.n_surroundings
    return [
        slice(surroundings, stop),
        slice(shells, surroundings),
        slice(spec.n_plain_numbers),
        slice(stop, None),
    ]


def _spreads(batches: list[SetBatch]) -> Tensor:
    """Of those numbers. Padding repeats real elements, and so hardly moves them."""
    chunks = [chunk for batch in batches for chunks in batch.buckets for chunk in chunks]
    of_elements = torch.cat([chunk.tables[0].numbers[:, :256].flatten(0, 1) for chunk in chunks])
    of_sets = torch.cat([chunk.features.numbers for chunk in chunks])
    found = torch.cat(
        [(own - own.mean(0)).square().mean(0).sqrt() for own in (of_elements, of_sets)]
    )
    return found.where(found > 1e-5, 0).cpu()


def _angles(n_categories: int, count: int, rng: torch.Generator) -> Tensor:
    """A wave reads one category at most, or few elements would ever be in phase."""
    read = torch.randint(n_categories + 1, (count,), generator=rng)
    is_read = read == torch.arange(n_categories)[:, None]
    return 2 * math.pi * torch.rand(n_categories, count, generator=rng) * is_read


def _affordable_waves(data: PathData) -> int:
    n_sets, n_elements = len(data), int(data.problem.sizes.sum())
    n_solutions = 1 if data.problem.is_independent else 3

    def seconds(count: int) -> float:
        rank = min(n_sets, 2 * count)
        solving = rank**2 * (max(n_sets, 2 * count) + 4 * rank) * _SECONDS_PER_PRODUCT
        return n_elements * count * _SECONDS_PER_WAVE + n_solutions * solving

    allowed = _SECONDS if data.max_seconds == math.inf else data.max_seconds
    count = _WAVES[0]
    while count < min(_WAVES[1], _WAVES_PER_SET * n_sets) and seconds(2 * count) <= allowed:
        count *= 2
    return count


def _one_element_each(batch: SetBatch, rng: np.random.Generator) -> SetBatch:
    def copies(chunk: PaddedChunk) -> PaddedChunk:
        n_sets, width = chunk.shape
        drawn = np.arange(n_sets)[:, None], rng.integers(width, size=(n_sets, 1))
        rows = Inputs(*(own[drawn].expand_as(own) for own in chunk.tables[0]))
        return chunk._replace(tables=[rows])

    return replace(batch, buckets=[list(map(copies, chunks)) for chunks in batch.buckets])


def _features(
    data: PathData,
    waves: Waves,
    batches: Iterable[tuple[np.ndarray, SetBatch]],
    n_sets: int,
    step: int = 1,
) -> Tensor:
    waves = Waves(*(own.to(data.device) for own in waves))
    features = torch.empty(n_sets, len(waves.gains), dtype=torch.float64)
    for positions, batch in batches:
        features[positions] = waves.features(batch, torch.float32, step).cpu()
    return features


def _solve(
    data: PathData, features: Tensor, lone: tuple[Tensor, float] | None = None
) -> tuple[float, Solution]:
    """The best solution for the first sets. Its out-of-fold error is a share of a constant's."""
    n_sets = len(features)
    # Taming would bend a law that holds far out, such as a sum over many elements.
    is_tamed = data.objective.kind != "values"
    y, weights = data.y[:n_sets], data.weights[:n_sets]
    target = tamed_target(data.objective, y) if is_tamed else data.objective.regression_target(y)
    mean, center = (weights @ own / weights.sum() for own in (target, features))
    target = target - mean
    added, weight = lone or (features[:0], 0)
    given = (
        torch.cat([features, added]).sub_(center),
        pad(target, (0, 0, 0, len(added))),
        pad(weights, (0, len(added)), value=weight),
        _PENALTIES,
    )
    if data.problem.is_independent:
        solutions = solve_leaving_one_out(*given)
    else:
        folds = np.resize(data.folds[:n_sets], n_sets + len(added))  # each with its own set
        solutions = solve_by_folds(*given, torch.from_numpy(folds))

    def error(out_of_fold: Tensor) -> float:
        """Not squared, or a few odd sets would choose for all."""
        return float(weights @ (out_of_fold[:n_sets] - target).norm(dim=1)) + 1e-9

    slopes, intercept, out_of_fold = min(solutions, key=lambda own: error(own.out_of_fold))
    best = Solution(slopes, intercept - center @ slopes, out_of_fold[:n_sets])
    return error(out_of_fold) / error(0 * target), best
