"""What a model's outputs mean, and what a wrong one costs.

An output of zero is the best constant prediction, so that training starts there and shrinking
the outputs moves towards it.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_MAX_LOG_RATE = 30.0  # its exponential is still far from overflowing
_CONSTANT_SCALE = 1e-15  # a relative spread this small is rounding
_MAX_DISTANCE = 1e4  # of a target from the base, in scales, under the pinball loss


class Objective(nn.Module, ABC):
    """A skorch criterion. Outputs are (..., n_sets, n_outputs)."""

    kind: ClassVar[str]  # its name in stored models
    estimator_type: ClassVar[str] = "classifier"  # how scoring callbacks treat the net
    outputs_compete: ClassVar[bool] = False  # whether raising one output lowers the others
    # The log-likelihood that a model must gain on sets that it never saw, or else give zeros.
    min_gain: ClassVar[float | None] = None
    total_curvature: ClassVar[float] = 2.0  # the `curvature`, summed over the outputs
    base: Tensor

    def __init__(self, base: np.ndarray, **arrays: np.ndarray):
        super().__init__()
        self.n_outputs = len(base)
        for name, values in {"base": base, **arrays}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        return self.losses(outputs, y).mean()

    @abstractmethod
    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """One loss per set."""

    @abstractmethod
    def response(self, outputs: Tensor) -> Tensor:
        """Probabilities, or values in the target's units."""

    def results(self, outputs: Tensor) -> Tensor:
        """What a task makes its predictions from, also in a served model. Here, the logits."""
        return outputs + self.base.to(outputs)

    @abstractmethod
    def regression_target(self, y: Tensor) -> Tensor:
        """The (n_sets, n_outputs) values that a least-squares fit regresses on."""

    def negative_log_likelihood(self, mean_loss: Tensor) -> Tensor:
        """The negative log-likelihood per set that a mean loss stands for."""
        return mean_loss

    def curvature(self) -> float:
        """About the second derivative of a set's loss in one output."""
        return self.total_curvature / self.n_outputs

    def curvatures(self, outputs: Tensor) -> Tensor:
        """The same for each set and output, at these outputs."""
        return torch.full_like(outputs, self.curvature())

    def expect_variation(self) -> None:
        """Prepare for later targets that vary where those so far were constant."""

    def state(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: buffer.cpu().numpy() for name, buffer in self.named_buffers()}


class LogLoss(Objective):
    """One class per set, given as its index."""

    kind = "classes"
    outputs_compete = True
    total_curvature = 0.8

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray, n_classes: int) -> "LogLoss":
        return cls(np.log(_smoothed(np.bincount(y, weights, n_classes) / weights.sum(), len(y))))

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        index = y.expand(outputs.shape[:-1])[..., None]
        return -self.results(outputs).log_softmax(-1).gather(-1, index).squeeze(-1)

    def response(self, outputs: Tensor) -> Tensor:
        return self.results(outputs).softmax(-1)

    def regression_target(self, y: Tensor) -> Tensor:
        return functional.one_hot(y, self.n_outputs).double()

    def curvatures(self, outputs: Tensor) -> Tensor:
        probabilities = self.response(outputs)
        return 2 * probabilities * (1 - probabilities)  # the other classes move the other way


class LabelLogLoss(Objective):
    """Any number of labels per set, given as zeros and ones."""

    kind = "labels"
    total_curvature = 0.2
    label_weights: Tensor  # (2, n_labels): the weights of an absent and of a present label

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray, label_weights: np.ndarray) -> "LabelLogLoss":
        rate = np.average(y, axis=0, weights=weights)
        absent, present = _smoothed(np.stack([1 - rate, rate]) * label_weights, len(y))
        return cls(np.log(present / absent), label_weights=label_weights)

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        scores = self.results(outputs)
        absent, present = self.label_weights.to(scores)
        is_present = y.bool()
        losses = functional.softplus(scores.where(~is_present, -scores))
        return (losses * present.where(is_present, absent)).mean(-1)

    def response(self, outputs: Tensor) -> Tensor:
        return self.results(outputs).sigmoid()

    def regression_target(self, y: Tensor) -> Tensor:
        return y.double()

    def curvatures(self, outputs: Tensor) -> Tensor:
        probabilities = self.response(outputs)
        return probabilities * (1 - probabilities) / self.n_outputs

    def negative_log_likelihood(self, mean_loss: Tensor) -> Tensor:
        return mean_loss * self.n_outputs


class SquaredError(Objective):
    """Numbers of any scale, under the squared error."""

    kind = "values"
    estimator_type = "regressor"
    scale: Tensor

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray, min_scale: float = 0) -> "SquaredError":
        unit = _magnitude(y)
        mean = np.average(y / unit, axis=0, weights=weights)
        spread = np.sqrt(np.average((y / unit - mean) ** 2, axis=0, weights=weights))
        # A constant target gets a scale so small that it is predicted as that constant.
        return cls(
            mean * unit, scale=np.maximum(spread.clip(min=_CONSTANT_SCALE) * unit, min_scale)
        )

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (self.regression_target(y).to(outputs) - outputs).square().mean(-1)

    def response(self, outputs: Tensor) -> Tensor:
        return self.base.to(outputs.device) + outputs * self.scale.to(outputs.device)

    def results(self, outputs: Tensor) -> Tensor:
        return self.response(outputs)

    def regression_target(self, y: Tensor) -> Tensor:
        return (y - self.base) / self.scale

    def expect_variation(self) -> None:
        magnitude = self.base.abs().where(self.base != 0, 1)
        self.scale = self.scale.where(self.scale > 2 * _CONSTANT_SCALE * magnitude, magnitude)

    def negative_log_likelihood(self, mean_loss: Tensor) -> Tensor:
        # The noise level is unknown, and profiling it out leaves the logarithm of the loss.
        return (mean_loss.clamp(min=0) + 1e-12).log() / 2


class PinballLoss(SquaredError):
    """Numbers under the pinball loss, doubled so that the median's is the absolute error."""

    kind = "quantiles"
    quantile: Tensor

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray, quantile: float = 0.5) -> "PinballLoss":
        order = np.argsort(y, axis=0)
        below = (weights[order].cumsum(0) < quantile * weights.sum()).sum(0)
        places = (below + np.array([[-1], [0], [1]])).clip(0, len(y) - 1)
        before, middle, after = np.take_along_axis(y, np.take_along_axis(order, places, 0), 0) / 2
        # Halfway to the nearer neighbour, so that a stored model does not hold one set's target.
        base = middle + np.where(middle - before < after - middle, before, after)
        unit = _magnitude(y)
        # The median distance, unlike the mean, survives the outliers this loss is chosen for.
        distances = np.ma.masked_equal(np.abs(y / unit - base / unit), 0)
        # For normal data, 1.5 times that median is about the standard deviation.
        spread = 1.5 * np.ma.filled(np.ma.median(distances, axis=0), 0)
        is_rounding = spread <= _CONSTANT_SCALE * np.abs(base / unit)
        scale = np.where(is_rounding, _CONSTANT_SCALE, spread) * unit
        return cls(base, scale=scale, quantile=np.array([quantile]))

    def regression_target(self, y: Tensor) -> Tensor:
        # Only a far target's side counts, and its true distance would drown all other losses.
        return super().regression_target(y).clamp(-_MAX_DISTANCE, _MAX_DISTANCE)

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        errors = self.regression_target(y).to(outputs) - outputs
        return (errors.abs() + (2 * self.quantile.to(outputs) - 1) * errors).mean(-1)

    def negative_log_likelihood(self, mean_loss: Tensor) -> Tensor:
        return 2 * super().negative_log_likelihood(mean_loss)


class PoissonLoss(SquaredError):
    """Counts or rates under the Poisson deviance. Outputs are logarithms of a ratio to the mean."""

    kind = "rates"
    max_log_rate: Tensor

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray) -> "PoissonLoss":  # type: ignore[override]
        mean = SquaredError.fit(y, weights).base.numpy()
        return cls(np.zeros_like(mean), scale=mean, max_log_rate=np.array([_MAX_LOG_RATE]))

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        ratio = (y / self.scale).to(outputs)
        # Past the limit, the exponential goes on as a straight line.
        limited = outputs.clamp(max=self.max_log_rate.to(outputs))
        rate = limited.exp() * (1 + outputs - limited)
        return 2 * (rate - ratio * (outputs + 1) + ratio.xlogy(ratio)).mean(-1)

    def response(self, outputs: Tensor) -> Tensor:
        limit = self.max_log_rate.to(outputs)
        return super().response(outputs.clamp(-limit, limit).exp())

    def regression_target(self, y: Tensor) -> Tensor:
        return (y / self.scale + 0.25).log()  # the offset keeps zeros near the other values

    def curvatures(self, outputs: Tensor) -> Tensor:
        return self.curvature() * self.response(outputs) / self.scale

    def expect_variation(self) -> None:
        """The scale is the mean, not a spread, so it stays."""


def _smoothed(rates: np.ndarray, n_sets: int) -> np.ndarray:
    """Give what was never seen the rate of a tenth of a set."""
    return np.where(rates > 0, rates, 0.1 / (n_sets + 1))


def _magnitude(y: np.ndarray) -> np.ndarray:
    largest = np.abs(y).max(0).astype(np.float64)
    return np.where(largest > 0, largest, 1)
