"""How far off a regressor's predictions tend to be, for prediction intervals."""

from dataclasses import dataclass

import numpy as np

from sksets._stored import Stored


@dataclass
class Noise(Stored):
    """A set's spread, and the held-out errors in units of their own spreads.

    The logarithm of the spread is linear in a few shapes of the statistics and the outputs.
    """

    coefficients: np.ndarray  # (n_shapes, n_outputs)
    bounds: np.ndarray  # (2, n_outputs): the least and the most that held-out sets got
    errors: np.ndarray  # (n_held_out, n_outputs)
    weights: np.ndarray  # (n_held_out,)
    has_trend: bool = False  # over the cutoffs, so that later errors would be unlike these

    def spreads(self, statistics: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(noise_shapes(statistics, outputs) @ self.coefficients, *self.bounds))

    def can_cover(self, coverage: float) -> bool:
        """Whether enough errors were seen for each tail to hold one."""
        return (1 - coverage) / 2 * (len(self.errors) + 1) >= 1 - 1e-9

    def error_range(self, coverage: float) -> np.ndarray:
        """(n_outputs, 2): quantiles of the errors, widened for their number as in conformal use."""
        n_errors, order = len(self.errors), self.errors.argsort(0)
        ordered, shares = np.take_along_axis(self.errors, order, 0), self.weights[order]
        needed = (1 + coverage) / 2 * (n_errors + 1) / n_errors * self.weights.sum() * (1 - 1e-9)
        high, low = (
            np.minimum((side.cumsum(0) < needed).sum(0), n_errors - 1)
            for side in (shares, shares[::-1])
        )
        columns = np.arange(ordered.shape[1])
        return np.column_stack([ordered[::-1][low, columns], ordered[high, columns]])


def noise_shapes(statistics: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A constant, and each value as a slope, as a distance from its centre, and as a soft step."""
    values = np.concatenate([statistics, outputs], axis=1, dtype=np.float64)
    return np.hstack([np.ones((len(values), 1)), values, np.abs(values), np.tanh(3 * values)])
