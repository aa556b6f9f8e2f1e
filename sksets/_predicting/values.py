"""A regressor's predicting methods, from its values and their spreads."""

from numbers import Real
from typing import Any

import numpy as np

from sksets._data import refuse, with_allow
from sksets._predicting.noise import Noise
from sksets._tasks import ValueTask


class ValuePredictions:
    """The other base class supplies these four."""

    _task: ValueTask
    _noise: Noise | None
    _results: Any
    _results_and_spreads: Any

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
        return self._task.predictions(self._results(X))

    @with_allow
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range that holds the target, wider where the target is noisier.

        It is calibrated on the sets that `fit` held out, so it holds on average for sets like them.
        It is refused if those were too few for the coverage, or if the target has a trend over the
        cutoffs of training.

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
        noise = self._noise
        if noise is None:
            raise ValueError(
                "This model has no held-out errors to calibrate intervals on. Either an older "
                "sksets fitted it, or it held out under 8 sets, as with early_stopping=False or "
                "partial_fit. Call fit again with early_stopping=True, on more sets or with X_val."
            )
        if not noise.can_cover(coverage):
            refuse(
                "coverage",
                f"fit held out {len(noise.errors)} sets, too few for coverage={coverage}, so the "
                "intervals would cover less. Lower the coverage, raise n_estimators or "
                "validation_fraction, or pass X_val.",
            )
        if noise.has_trend:
            refuse(
                "trend",
                "The target or its errors have a trend over the cutoffs of training, so at a later "
                "cutoff the intervals would cover less. Fit on a target without the trend, such as "
                "its ratio to the level of the period before.",
            )
        values, spreads = self._results_and_spreads(X)
        ends = [values + spreads * error for error in noise.error_range(coverage).T]
        return np.stack([self._task.predictions(end) for end in ends], -1)
