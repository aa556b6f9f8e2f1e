"""Learning from the held-out errors where a regressor is more and less sure."""

import numpy as np

from sksets._predicting import Noise, noise_shapes

_FLOOR = 0.1  # of the typical error, so that a lucky hit does not pass for certainty
_MAX_SHAPES = 8  # per output. More would fit the luck of the held-out sets
_MIN_SETS = 20  # on fewer, every set gets the same spread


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
    return Noise(np.mean(solutions, axis=0), bounds, errors / np.exp(out_of_fold), weights)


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
