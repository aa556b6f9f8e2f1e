"""The objective of a time to an event: the likelihood of hazards, under censoring."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksets._model.objectives import Objective

_MAX_TIMES = 512  # at which a curve steps down. With more, an event counts at the next of these
_INTERVALS = 16  # with equal shares of the events. Within each, a set's hazard ratio is constant
# The outputs weigh polynomials over the intervals. The first is a risk that all intervals share, as
# in Cox's model. The others let curves cross, and are smaller so that they need more evidence.
_SHAPE_SCALES = (1.0, 0.5, 0.25)
_MAX_HAZARD = 20.0  # at a time when all who are left have the event
_MAX_LOG_RATIO = 12.0


class HazardLoss(Objective):
    """A target is an event flag and a duration. Outputs of zero give the Kaplan-Meier curve.

    A set's hazard at each time is that curve's, times the set's ratio in the interval of that time.
    """

    kind = "hazards"
    estimator_type = "regressor"
    min_gain = 5.0  # which a blend's few weights seldom gain by chance
    times: Tensor  # (n_times,)
    hazards: Tensor  # (n_times,): by how much the logarithm of Kaplan-Meier's curve falls there
    intervals: Tensor  # (n_times, n_intervals): a one for each time's interval
    exposures: (
        Tensor  # (n_times + 1, n_intervals): the hazards in each, over the first so many times
    )
    interval_shares: Tensor  # (n_intervals,) of the events. Under tied times, some have none
    shapes: Tensor  # (n_outputs, n_intervals)
    event_rate: Tensor
    max_log_ratio: Tensor

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray, n_outputs: int) -> Self:
        is_event, durations = y[:, 0] > 0, y[:, 1]
        times = np.unique(durations[is_event])
        if len(times) > _MAX_TIMES:
            times = times[np.linspace(0, len(times) - 1, _MAX_TIMES).round().astype(int)]
        # A set is at risk at each time that it survives, and at that of its event.
        last = times.searchsorted(durations, "right") - 1
        last[is_event] = times.searchsorted(durations[is_event])
        events = np.bincount(last[is_event], weights[is_event], len(times))
        at_risk = np.bincount(last[last >= 0], weights[last >= 0], len(times))[::-1].cumsum()[::-1]
        hazards = -np.log(np.maximum(1 - events / at_risk, np.exp(-_MAX_HAZARD)))

        progress = (events.cumsum() - events / 2) / events.sum()
        intervals = np.eye(_INTERVALS)[(progress * _INTERVALS).astype(int).clip(max=_INTERVALS - 1)]
        middles = np.linspace(-1, 1, 2 * _INTERVALS + 1)[1::2]
        polynomials = np.polynomial.legendre.legvander(middles, n_outputs - 1).T
        scales = np.array(_SHAPE_SCALES[:n_outputs]) / np.sqrt(np.square(polynomials).mean(1))
        return cls(
            np.zeros(n_outputs),
            times=times,
            hazards=hazards,
            intervals=intervals,
            exposures=np.vstack([np.zeros(_INTERVALS), (intervals * hazards[:, None]).cumsum(0)]),
            interval_shares=events @ intervals / events.sum(),
            shapes=polynomials * scales[:, None],
            event_rate=np.array([events.sum() / weights.sum()]),
            max_log_ratio=np.array([_MAX_LOG_RATIO]),
        )

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        durations, n_times = y[:, 1].contiguous(), len(self.times)
        place = torch.searchsorted(self.times, durations)
        is_event = (y[:, 0] > 0) & (place < n_times)  # a later one is censored at the last time
        n_survived = place.where(is_event, torch.searchsorted(self.times, durations, right=True))
        place = place.clamp(max=n_times - 1)

        log_ratios = outputs @ self.shapes.to(outputs)
        # Past the limit, the exponential goes on as a straight line.
        limited = log_ratios.minimum(self.max_log_ratio.to(outputs))
        ratios = limited.exp() * (1 + log_ratios - limited)
        of_surviving = (ratios * self.exposures[n_survived].to(outputs)).sum(-1)
        log_hazards = (log_ratios * self.intervals[place].to(outputs)).sum(-1)
        log_hazards = log_hazards + self.hazards[place].log().to(outputs)
        return of_surviving - _log_chance(log_hazards) * is_event

    def response(self, outputs: Tensor) -> Tensor:
        """The risk: the chance of the event by the end of each event's interval, on average."""
        cumulative = (self._ratios(outputs) * self.exposures[-1].to(outputs)).cumsum(-1)
        chances = 1 - (-cumulative).exp()
        return (chances * self.interval_shares.to(outputs)).sum(-1, keepdim=True)

    def results(self, outputs: Tensor) -> Tensor:
        """The risk, and then the hazard ratio in each interval."""
        return torch.cat([self.response(outputs), self._ratios(outputs)], -1)

    def regression_target(self, y: Tensor) -> Tensor:
        """The martingale residuals along each shape, as a step from Kaplan-Meier's curve."""
        outputs = y.new_zeros(len(y), self.n_outputs, requires_grad=True)
        (gradients,) = torch.autograd.grad(self.losses(outputs, y).sum(), outputs)
        return -gradients / self.event_rate.sqrt()

    def curvature(self) -> float:
        return float(self.event_rate)

    def _ratios(self, outputs: Tensor) -> Tensor:
        return (outputs @ self.shapes.to(outputs)).minimum(self.max_log_ratio.to(outputs)).exp()


def _log_chance(log_hazards: Tensor) -> Tensor:
    """Of the event at a time with this hazard. Under the limit, the chance is the hazard itself."""
    limited = log_hazards.clamp(-_MAX_LOG_RATIO, np.log(2 * _MAX_HAZARD))
    return (-(-limited.exp()).expm1()).log() + (log_hazards - limited).clamp(max=0)
