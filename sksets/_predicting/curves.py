"""A survival model's predicting methods, from its risks and its hazard ratios."""

from numbers import Real
from typing import Any

import numpy as np

from sksets._data import as_days, read_per_set, warn_of_data
from sksets._tasks import SurvivalTask


class SurvivalPredictions:
    """The other base class supplies these two."""

    _task: SurvivalTask
    _results: Any

    def predict(self, X: Any) -> np.ndarray:
        """Predict a risk, which is higher where the event is likely to come sooner.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets,)
            From 0 to 1: the chance of the event by a time, averaged over the times of the training
            events.
        """
        return self._results(X)[:, 0]

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Predict the chance of lasting beyond each of some times.

        Past the last time that training followed, a curve stays level, and a warning says so.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        times : array-like of shape (n_times,)
            In any order, in the unit of the durations. Timedeltas count in days.

        Returns
        -------
        ndarray of shape (n_sets, n_times)
            The chances, which never rise with time.
        """
        moments = _read_times(times)
        results, task = self._results(X), self._task
        if (moments > task.last_followed).any():
            warn_of_data(
                f"`times` reaches {moments.max():g}, but training followed no set beyond "
                f"{task.last_followed:g}. The curves stay level from there, so they overstate the "
                "chance of lasting. Ask for earlier times, or train on longer follow-up."
            )
        n_passed = task.baseline["times"].searchsorted(moments, "right")
        return np.concatenate([curves[:, n_passed] for curves in task.curves(results)])

    def predict_duration(self, X: Any, quantile: float = 0.5) -> np.ndarray:
        """Predict the time by which the event has a given chance.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        quantile : float, default=0.5
            That chance. The default gives the median.

        Returns
        -------
        ndarray of shape (n_sets,)
            In the unit of the durations, or days for timedeltas. It is infinite where the curve
            does not get there.
        """
        if not isinstance(quantile, Real) or not 0 < quantile < 1:
            raise ValueError(
                f"quantile is {quantile!r}. Pass a share between 0 and 1, such as 0.5."
            )
        results, task = self._results(X), self._task
        n_above = [(curves[:, 1:] > 1 - quantile).sum(1) for curves in task.curves(results)]
        return np.append(task.baseline["times"], np.inf)[np.concatenate(n_above)]


def _read_times(times: Any) -> np.ndarray:
    listed = times if np.ndim(times) or hasattr(times, "__len__") else [times]
    moments = as_days(read_per_set(np.atleast_1d(listed), "times"), "`times`")
    if moments.ndim != 1 or not (moments >= 0).all():
        raise ValueError(
            f"`times` holds {moments.ravel()[:5].tolist()}. Pass a flat list of times since the "
            "start, with none negative or missing."
        )
    return moments
