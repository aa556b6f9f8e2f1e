"""A survival model's predicting methods, from its risks and its hazard ratios."""

from numbers import Real
from typing import Any

import numpy as np

from sksets._data import Store, as_days, read_per_set, warn_of_data

_SETS_AT_ONCE = 4096  # whose whole curves are held


class SurvivalPredictions:
    """The other base class supplies `_read`, and the subclass `_risks_and_ratios`."""

    # Kaplan-Meier's curve of the training sets: its "times", its "hazards" there, and the
    # interval of each among the "intervals".
    _baseline: dict[str, np.ndarray]
    _last_followed: float
    _read: Any

    def _risks_and_ratios(self, sets: Store) -> np.ndarray:
        """For each set, its risk and then its hazard ratio in each interval."""
        raise NotImplementedError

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
        return self._watched_predictions(self._read(X))[:, 0]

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
        ratios = self._risks_and_ratios(self._read(X))[:, 1:]
        if (moments > self._last_followed).any():
            warn_of_data(
                f"`times` reaches {moments.max():g}, but training followed no set beyond "
                f"{self._last_followed:g}. The curves stay level from there, so they overstate the "
                "chance of lasting. Ask for earlier times, or train on longer follow-up."
            )
        n_passed = self._baseline["times"].searchsorted(moments, "right")
        found = np.empty((len(ratios), len(moments)))
        for start in range(0, len(ratios), _SETS_AT_ONCE):
            rows = slice(start, start + _SETS_AT_ONCE)
            found[rows] = self._curves(ratios[rows])[:, n_passed]
        return found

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
        ratios = self._risks_and_ratios(self._read(X))[:, 1:]
        parts = np.split(ratios, range(_SETS_AT_ONCE, len(ratios), _SETS_AT_ONCE))
        n_above = [(self._curves(part)[:, 1:] > 1 - quantile).sum(1) for part in parts]
        return np.append(self._baseline["times"], np.inf)[np.concatenate(n_above)]

    def _curves(self, ratios: np.ndarray) -> np.ndarray:
        """Before the first time, and then after each."""
        hazards = ratios[:, self._baseline["intervals"]] * self._baseline["hazards"]
        return np.exp(-np.pad(hazards.cumsum(1), ((0, 0), (1, 0))))

    def _watched(self, risks: np.ndarray) -> np.ndarray:
        return risks

    def _watched_predictions(self, sets: Store) -> np.ndarray:
        return self._risks_and_ratios(sets)[:, :1]


def _read_times(times: Any) -> np.ndarray:
    listed = times if np.ndim(times) or hasattr(times, "__len__") else [times]
    moments = as_days(read_per_set(np.atleast_1d(listed), "times"), "`times`")
    if moments.ndim != 1 or not (moments >= 0).all():
        raise ValueError(
            f"`times` holds {moments.ravel()[:5].tolist()}. Pass a flat list of times since the "
            "start, with none negative or missing."
        )
    return moments
