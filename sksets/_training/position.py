"""Whether it matters where a set lies, beyond its shape.

Where it does not, position is only noise to learn, and a set from another site would be read as far
outside all training. So a quick forest is fitted with and without it, and an axis keeps its
position only if held-out sets show the gain.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from sksets._data import Store, spaced
from sksets._encoding import Frame, Neighbours, reduce_runs
from sksets._tasks import Target
from sksets._training.examples import Examples
from sksets._training.splits import usable_groups

Predict = Callable[[np.ndarray], np.ndarray]

_MIN_OUTPUTS = 20  # fewer cannot tell
_SAMPLED_OUTPUTS, _SAMPLED_ELEMENTS = 2**13, 2**17
_MAX_COLUMNS = 16  # of each kind, that the forest reads beside the coordinates
_NEAREST = 4  # neighbours, whose distances it reads
_POOLINGS = (np.add, np.minimum, np.maximum)  # over a set's elements
_FOLDS = 3
_FOREST = {"n_estimators": 24, "min_samples_leaf": 3, "max_features": 0.5, "random_state": 0}

# A gain counts if it is sure and not tiny, or else large: a few units are never sure of anything.
_SURE = 2.5  # standard errors
_TINY, _LARGE = 0.01, 0.1  # of the target's variance
_TINY_OF_LOSS = 0.25  # where the forest is nearly exact
_RIVAL_AXIS = 0.2  # of the best axis's gain, with which another is kept too


def axes_that_help(frame: Frame, examples: Examples, per_element: bool) -> list[bool]:
    """The frame's `keeps_position`. The examples should be in an order unrelated to content."""
    n_axes = len(frame.columns)
    if frame.is_invariant or not examples.target.values.size:
        return [False] * n_axes
    if examples.counts.sum() < _MIN_OUTPUTS:
        return [True] * n_axes
    sample = _first(examples)
    groups = usable_groups(sample.sets)
    units = (np.arange(len(sample.sets)) if groups is None else groups)[sample.owners]
    shape, offsets, position = _columns(frame, sample.sets)
    if len(np.unique(units)) < _FOLDS:
        # One or two sets are each a map. There, an offset would stand in for the position.
        units, offsets = np.arange(len(units)), offsets[:, :0]
    shape = np.hstack([shape, offsets])
    if not per_element:
        shape = np.hstack([_pooled(shape, sample.sets, own) for own in _POOLINGS])
        position = _pooled(position, sample.sets, np.add)

    rows = spaced(len(units), _SAMPLED_OUTPUTS)
    weights = sample.weights[sample.owners] * sample.shares
    kept = np.zeros(n_axes, bool)
    for y in _readings(sample.target):
        kept |= _tried_axes(*(own[rows] for own in (shape, position, y, weights, units)))
    return kept.tolist()


def _readings(target: Target) -> list[np.ndarray]:
    """Ranks show a gain among outliers, but hide a hot spot on a flat map. Values show that."""
    scores = target.scores()[:, : target.n_outputs].astype(float)
    if type(target) is not Target:  # its scores are no ranks
        return [scores]
    return [scores, StandardScaler().fit_transform(target.values.astype(float))]


def _first(examples: Examples) -> Examples:
    is_affordable = examples.sets.sizes.cumsum() <= _SAMPLED_ELEMENTS
    is_affordable &= examples.counts.cumsum() <= _SAMPLED_OUTPUTS
    is_affordable[: 2 * _MIN_OUTPUTS] = True
    return examples.take(np.flatnonzero(is_affordable))


def _columns(frame: Frame, sets: Store) -> list[np.ndarray]:
    """For each element: what no shift changes, its offset from the centre, and its position."""
    table, offsets = sets.tables[0], frame.offsets(sets)
    others = replace(
        table, fields=tuple(f for f in table.fields if f.name not in frame.names(table))
    )
    cells, of_sets = others.read(), sets.features.read()
    plain = [own[:, :_MAX_COLUMNS] for own in (cells.values, cells.codes)]
    plain += [own[table.owners(), :_MAX_COLUMNS] for own in (of_sets.values, of_sets.codes)]
    distances = Neighbours.find(offsets, sets.sizes, _NEAREST).distances
    radii = np.linalg.norm(offsets, axis=1)
    shape = np.column_stack([*plain, distances, radii, sets.sizes.repeat(sets.sizes)])
    position = np.where(np.isnan(offsets), np.nan, frame.values(sets))
    return [_ranks(own) for own in (shape, offsets, position)]


def _ranks(values: np.ndarray) -> np.ndarray:
    """A forest works in single precision, and draws its cuts evenly. A gap gets a middle rank."""
    return pd.DataFrame(values).rank(pct=True).fillna(0.5).to_numpy()


def _pooled(values: np.ndarray, sets: Store, function: np.ufunc) -> np.ndarray:
    """By set. Sums become means."""
    pooled = np.nan_to_num(reduce_runs(function, values, sets.sizes))
    return pooled / np.maximum(sets.sizes, 1)[:, None] if function is np.add else pooled


def _tried_axes(
    shape: np.ndarray, position: np.ndarray, y: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """For each axis, whether it helps to predict `y`, in either of two trials.

    One forest reads all the columns, and finds where position matters together with others. Another
    reads the position alone, and so finds a small place in what a blind forest leaves.
    """
    _, units = np.unique(units, return_inverse=True)
    n_axes, weights, both = position.shape[1], weights + 1e-9, np.hstack([position, shape])
    blind, (together, alone) = np.zeros(y.shape), np.zeros((2, 1 + n_axes, *y.shape))
    for held_out in (units % _FOLDS == fold for fold in np.unique(units % _FOLDS)):
        seen = ~held_out
        of_shape = _forest(shape[seen], y[seen], weights[seen])(shape)
        blind[held_out] = of_shape[held_out]
        forest = _forest(both[seen], y[seen], weights[seen])
        together[:, held_out] = _with_each_shuffled(forest, both[held_out], n_axes)
        forest = _forest(position[seen], (y - of_shape)[seen], weights[seen])
        alone[:, held_out] = _with_each_shuffled(forest, position[held_out], n_axes)

    def losses(predicted: np.ndarray) -> np.ndarray:
        return np.bincount(units, weights * np.square(predicted - y).sum(1))

    variance, kept = losses(np.average(y, 0, weights)).sum(), np.zeros(n_axes, bool)
    for intact, *shuffled in (together, blind + alone):
        without = np.array([losses(own) for own in (blind, *shuffled)])
        kept |= _axes_that_count(without, losses(intact), variance)
    return kept


def _axes_that_count(without: np.ndarray, intact: np.ndarray, variance: float) -> np.ndarray:
    """From each unit's losses: without all the axes and then without each, and with them all."""
    by_unit = without - intact
    gains, errors = by_unit.sum(1), by_unit.std(1, ddof=1) * len(intact) ** 0.5
    tiny = min(_TINY * variance, _TINY_OF_LOSS * intact.sum())
    counts = (gains > np.maximum(_SURE * errors, tiny)) | (gains > _LARGE * variance)
    # Two forests also differ by chance, so the better one must be seen to read some axis.
    of_axes = gains[1:].clip(min=0)
    helps = counts[0] and of_axes.sum() > tiny
    return helps & (counts[1:] | (of_axes >= _RIVAL_AXIS * of_axes.max()))


def _forest(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Predict:
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and seldom needed

    forest = ExtraTreesRegressor(**_FOREST).fit(X, y.squeeze(), weights)
    return lambda new: forest.predict(new).reshape(len(new), -1)


def _with_each_shuffled(predict: Predict, X: np.ndarray, n_axes: int) -> list[np.ndarray]:
    """The predictions for `X`, and then for `X` with each of its first columns shuffled."""
    found, rng = [predict(X)], np.random.default_rng(0)
    for axis in range(n_axes):
        shuffled = X.copy()
        shuffled[:, axis] = rng.permutation(X[:, axis])
        found.append(predict(shuffled))
    return found
