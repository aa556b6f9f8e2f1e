"""Learning from the held-out errors where a regressor is more and less sure."""

import numpy as np

from sksets._predicting import Noise, noise_shapes

_FLOOR = 0.1  # of the typical error, so that a lucky hit does not pass for certainty
_MAX_SHAPES = 8  # per output. More would fit the luck of the held-out sets
_MIN_SETS = 20  # on fewer, every set gets the same spread
_STEPS = 256  # per doubling, to which stored numbers are rounded
_MAX_PERIODS = 12  # in training. With more cutoffs, the next period is more than the next cutoff
_CHANCE = 3.5  # standard errors of a slope
_MAX_MISS = 0.7  # standard deviations of the errors. So far off, a range for 90% covers 82%
_SIZE_FACTOR = 3  # a rise in the errors' mean size costs as much as a shift this many times larger


def fit_noise(
    statistics: np.ndarray,
    outputs: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
) -> Noise:
    """Each set's error is measured against a spread that was learned without its fold."""
    shapes = noise_shapes(statistics, outputs)
    sizes = np.abs(errors)
    typical = np.maximum(np.median(sizes, axis=0), 1e-12)
    targets = np.log(sizes / typical + _FLOOR)
    targets -= targets.mean(0)
    out_of_fold = np.zeros_like(targets)
    solutions = []
    for fold in np.unique(folds):
        seen = folds != fold
        solutions.append(_sparse_fits(shapes[seen], targets[seen]))
        out_of_fold[~seen] = shapes[~seen] @ solutions[-1]
    bounds = np.stack([out_of_fold.min(0), out_of_fold.max(0)])
    relative = _rounded(errors / np.exp(out_of_fold))
    return Noise(np.mean(solutions, axis=0), bounds, relative, _rounded(weights))


def has_trend(
    y: np.ndarray, periods: np.ndarray, errors: np.ndarray, of_errors: np.ndarray | None
) -> bool:
    """Whether the errors of the period after training would be unlike the held-out ones.

    A model need not carry a trend on, so the target's rise in one period may all become error. To
    that comes the rise that the errors show already, from their mean period to their last one.
    `periods` ranks the cutoffs of y, and `of_errors` those of the errors, if they have several.
    """
    miss = np.abs(_slope(y, periods)) * max(1, periods.max() / _MAX_PERIODS)
    if of_errors is not None:
        growth = _slope(np.abs(errors), of_errors).clip(min=0)
        rise = np.abs(_slope(errors, of_errors)) + _SIZE_FACTOR * growth
        miss += rise * (of_errors.max() - of_errors.mean())
    return bool((miss > _MAX_MISS * errors.std(0)).any())


def _slope(values: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Of each column, per period. It is zero where chance could explain it."""
    centred = periods - periods.mean()
    slopes = centred @ (values - values.mean(0)) / (centred @ centred)
    return slopes * (np.abs(slopes) * np.linalg.norm(centred) > _CHANCE * values.std(0))


def _rounded(values: np.ndarray) -> np.ndarray:
    """An exact error would give a set's target away."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 2 * _STEPS) / (2 * _STEPS), exponents)


def _sparse_fits(shapes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Forward selection per output, while the best new shape is better than chance would give."""
    coefficients = np.zeros((shapes.shape[1], targets.shape[1]))
    if len(shapes) < _MIN_SETS:
        return coefficients
    centred = shapes - shapes.mean(0)
    units = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-6)
    chance = np.sqrt(2 * np.log(shapes.shape[1])) + 0.5  # above the largest of so many z-scores
    for output, target in enumerate(targets.T):
        chosen = [0]
        for _ in range(_MAX_SHAPES + 1):
            solution = np.linalg.lstsq(shapes[:, chosen], target, rcond=1e-6)[0]
            coefficients[chosen, output] = solution
            residuals = target - shapes[:, chosen] @ solution
            scores = np.abs(residuals @ units)
            if scores.max() <= chance * residuals.std():
                break
            chosen.append(int(scores.argmax()))
    return coefficients
