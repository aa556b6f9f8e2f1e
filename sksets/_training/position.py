"""Whether it matters where a set lies, beyond its shape.

Where it does not, position is only noise to learn, and a set from another site would be read as far
outside all training. So a quick forest is fitted with and without it, and an axis keeps its
position only if held-out sets show the gain.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import Store, spaced
from sksets._encoding import Frame, Neighbours, reduce_runs
from sksets._training.examples import Examples
from sksets._training.splits import usable_groups

_MIN_UNITS = 20  # sets or groups. Fewer cannot tell
_SAMPLED_OUTPUTS, _SAMPLED_ELEMENTS = 2**13, 2**17
_MAX_COLUMNS = 16  # of each kind, that the forest reads beside the coordinates
_NEAREST = 4  # neighbours, whose distances it reads
_POOLINGS = (np.add, np.minimum, np.maximum)  # over a set's elements
_FOLDS = 3
_FOREST = {"n_estimators": 24, "min_samples_leaf": 3, "max_features": 0.5, "random_state": 0}
_MIN_GAIN = 2.5  # standard errors


def axes_that_help(frame: Frame, examples: Examples, per_element: bool) -> list[bool]:
    """The frame's `keeps_position`. The examples should be in an order unrelated to content."""
    n_axes = len(frame.columns)
    if frame.is_invariant or not examples.target.values.size:
        return [False] * n_axes
    sample = _first(examples)
    groups = usable_groups(sample.sets)
    units = (np.arange(len(sample.sets)) if groups is None else groups)[sample.owners]
    shape, offsets, position = _columns(frame, sample.sets)
    if per_element and len(np.unique(units)) < _MIN_UNITS:
        # A few sets are each a map of its own. There, an offset would stand in for the position.
        units, offsets = np.arange(len(units)), offsets[:, :0]
    if len(np.unique(units)) < _MIN_UNITS:
        return [True] * n_axes
    shape = np.hstack([shape, offsets])
    if not per_element:
        shape = np.hstack([_pooled(shape, sample.sets, own) for own in _POOLINGS])
        position = _pooled(position, sample.sets, np.add)

    rows = spaced(len(units), _SAMPLED_OUTPUTS)
    y = sample.target.scores()[:, : sample.target.n_outputs].astype(float)
    weights = sample.weights[sample.owners] * sample.shares
    given = (own[rows] for own in (shape, position, y, weights, units))
    overall, *by_axis = _gains(*given) > _MIN_GAIN
    # Axes that stand in for each other may help together, though none is missed alone.
    return [bool(overall and (helps or not any(by_axis))) for helps in by_axis]


def _first(examples: Examples) -> Examples:
    is_affordable = examples.sets.sizes.cumsum() <= _SAMPLED_ELEMENTS
    is_affordable &= examples.counts.cumsum() <= _SAMPLED_OUTPUTS
    is_affordable[: 2 * _MIN_UNITS] = True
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


def _gains(
    shape: np.ndarray, position: np.ndarray, y: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """The held-out loss's rise without all the axes, and without each, in standard errors."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and seldom needed

    _, units = np.unique(units, return_inverse=True)
    both, rng = np.hstack([position, shape]), np.random.default_rng(0)
    rises = np.zeros((1 + position.shape[1], len(y)))

    def fitted(X: np.ndarray, rows: np.ndarray) -> Any:
        return ExtraTreesRegressor(**_FOREST).fit(X[rows], y[rows].squeeze(), weights[rows] + 1e-9)

    def losses(forest: Any, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.square(forest.predict(X).reshape(len(X), -1) - y[rows]).sum(1) * weights[rows]

    for fold in range(_FOLDS):
        held_out = units % _FOLDS == fold
        forest = fitted(both, ~held_out)
        worse = [losses(fitted(shape, ~held_out), shape[held_out], held_out)]
        for axis in range(position.shape[1]):
            shuffled = both[held_out]
            shuffled[:, axis] = rng.permutation(shuffled[:, axis])
            worse.append(losses(forest, shuffled, held_out))
        rises[:, held_out] = worse - losses(forest, both[held_out], held_out)
    by_unit = np.array([np.bincount(units, own) for own in rises])
    return by_unit.sum(1) / np.maximum(by_unit.std(1) * by_unit.shape[1] ** 0.5, 1e-300)
