"""A survival model's predicting methods, from its risks and its hazard ratios."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sksets._data import Allow, as_days, read_per_set, refuse, with_allow
from sksets._tasks import SurvivalTask

_ZERO = 1e-6  # a curve that has fallen this low can hardly fall further


@dataclass(eq=False)
class StepFunction:
    """One set's chance of lasting beyond a time. From each of the times `x` on, it is that `y`."""

    x: np.ndarray
    y: np.ndarray
    allow: Allow

    @property
    def domain(self) -> tuple[float, float]:
        """The times that training followed."""
        return 0.0, float(self.x[-1])

    @with_allow
    def __call__(self, times: Any) -> Any:
        """The chance at one time, or an array of them at several."""
        chances = _chances_at(_read_times(times), self.x, np.append(1, self.y)[None], self.x[-1])[0]
        return chances if np.ndim(times) else chances[0]


class SurvivalPredictions:
    """The other base class supplies these three."""

    allow: Allow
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

    @with_allow
    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Predict the chance of lasting beyond each of some times.

        A time past the last that training followed is refused, unless the curves are zero by then.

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
        steps, end = task.baseline["times"], task.last_followed
        return np.vstack([_chances_at(moments, steps, own, end) for own in task.curves(results)])

    def predict_survival_function(self, X: Any) -> np.ndarray:
        """Predict each set's curve as a step function, as scikit-survival does.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets,)
            A function for each set. Called on a time or on several, it gives what
            `predict_survival` does. Its steps are in ``x`` and ``y``, and its ``domain`` is the
            times that training followed.
        """
        results, task = self._results(X), self._task
        times = np.union1d(task.baseline["times"], task.last_followed)
        n_passed = task.baseline["times"].searchsorted(times, "right")
        curves = (curve for own in task.curves(results) for curve in own[:, n_passed])
        return np.array([StepFunction(times, curve, self.allow) for curve in curves])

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


def _chances_at(times: np.ndarray, steps: np.ndarray, curves: np.ndarray, end: float) -> np.ndarray:
    """Each curve has a value before the first of the steps, and one from each step on."""
    # The event of the last set followed takes a curve nearly to zero, however high it was.
    has_ended = not curves[:, -1].any() or curves[:, -2].max() <= _ZERO
    if (times > end).any() and not has_ended:
        refuse(
            "follow_up",
            f"`times` reaches {times.max():g}, but training followed no set beyond {end:g}. The "
            "curves would stay level from there, and so overstate the chance of lasting. Ask for "
            "earlier times, or train on longer follow-up.",
        )
    return curves[:, steps.searchsorted(times, "right")]


def _read_times(times: Any) -> np.ndarray:
    listed = times if np.ndim(times) or hasattr(times, "__len__") else [times]
    moments = as_days(read_per_set(np.atleast_1d(listed), "times"), "`times`")
    if moments.ndim != 1 or not (moments >= 0).all():
        raise ValueError(
            f"`times` holds {moments.ravel()[:5].tolist()}. Pass a flat list of times since the "
            "start, with none negative or missing."
        )
    return moments
