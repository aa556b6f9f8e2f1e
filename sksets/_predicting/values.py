"""A regressor's predicting methods, from its values and their spreads."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from sksets._data import Store
from sksets._predicting.noise import Noise


class ValuePredictions:
    """The other base class supplies `_read`, and the subclass the three methods below."""

    _target_shape: list[int]
    _fitted_loss: str
    # For each output, whether no training target was negative. An older model does not know.
    _is_non_negative: list[bool] | None = None
    _read: Any

    def _values(self, sets: Store) -> np.ndarray:
        """(n_sets, n_outputs), in the target's units."""
        raise NotImplementedError

    def _values_and_spreads(self, sets: Store) -> tuple[np.ndarray, np.ndarray]:
        """Both in the target's units."""
        raise NotImplementedError

    def _noise(self) -> Noise | None:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets,) or (n_sets, n_outputs)
            The predictions, shaped like the `y` seen in `fit`.
        """
        return self._watched_predictions(self._read(X)).reshape(-1, *self._target_shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range that holds the target, wider where the target is noisier.

        It is calibrated on the sets that `fit` held out, so it holds on average for sets like them.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        coverage : float, default=0.9
            The share of the sets whose target should lie within their range.

        Returns
        -------
        ndarray of shape (n_sets, 2) or (n_sets, n_outputs, 2)
            The lower and the upper end.
        """
        if not isinstance(coverage, Real):
            raise TypeError(f"coverage is {coverage!r}. Pass a number between 0 and 1.")
        if not 0 < coverage < 1:
            raise ValueError(f"coverage is {coverage}. Pass a share between 0 and 1, such as 0.9.")
        sets, noise = self._read(X), self._noise()
        if noise is None:
            raise ValueError(
                "This model has no held-out errors to calibrate intervals on. Either an older "
                "sksets fitted it, or it held out under 8 sets, as with early_stopping=False or "
                "partial_fit. Call fit again with early_stopping=True, on more sets or with X_val."
            )
        if not noise.can_cover(coverage):
            warnings.warn(
                f"fit held out {len(noise.errors)} sets, too few for coverage={coverage}, so the "
                "intervals may cover less. Raise n_estimators or validation_fraction, or pass "
                "X_val.",
                UserWarning,
                stacklevel=2,
            )
        values, spreads = self._values_and_spreads(sets)
        ends = [self._watched(values + spreads * error) for error in noise.error_range(coverage).T]
        return np.stack(ends, -1).reshape(-1, *self._target_shape, 2)

    def _watched(self, values: np.ndarray) -> np.ndarray:
        """As they are predicted: not under zero, where no target can be."""
        return held_at_zero(
            values, [True] if self._fitted_loss == "poisson" else self._is_non_negative
        )

    def _watched_predictions(self, sets: Store) -> np.ndarray:
        return self._watched(self._values(sets))


def held_at_zero(values: np.ndarray, is_bounded: list[bool] | None) -> np.ndarray:
    return np.where(np.logical_and(is_bounded, values < 0), 0, values) if is_bounded else values
