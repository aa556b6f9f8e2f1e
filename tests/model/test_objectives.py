"""Each loss against scikit-learn's metric of the predictions that the outputs stand for."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics

from sksets._model import (
    OBJECTIVES,
    ChoiceLoss,
    HazardLoss,
    LabelLogLoss,
    LogLoss,
    PinballLoss,
    PoissonLoss,
    SquaredError,
)

RNG = np.random.default_rng(0)
WEIGHTS, COUNTS = RNG.uniform(0.5, 2, 40), RNG.poisson([3, 50], (40, 2)).astype(float)
CLASSES, LABELS = np.arange(40) % 3, (COUNTS > [3, 50]).astype(int)
LABEL_WEIGHTS = np.array([[1.0, 2.0], [3.0, 0.5]])


def label_loss(y, predicted, _):
    losses = [
        metrics.log_loss(t, p, sample_weight=w[t], normalize=False) / len(t)
        for t, p, w in zip(y.T, predicted.T, LABEL_WEIGHTS.T, strict=True)
    ]
    return np.mean(losses)


def poisson_loss(y, predicted, scale):
    return metrics.mean_poisson_deviance((y / scale).ravel(), (predicted / scale).ravel())


OUTCOMES = np.column_stack([np.arange(40) % 4 > 0, COUNTS[:, 0]])


CHOICES = np.column_stack(
    [np.isin(np.arange(40), [0, 5, 10, 15, 16, 21, 26, 31, 32, 37]), np.arange(40) % 4 == 0]
).astype(float)


def choice_loss(_, outputs):
    chances = softmax(outputs.reshape(10, 4), axis=1)
    return metrics.log_loss(CHOICES[:, 0].reshape(10, 4).argmax(1), chances)


def hazard_loss(objective, outputs):
    """Minus the logarithm of the curve's step at an event, or of its height at a censoring."""
    state = objective.state()
    hazards = np.exp(outputs @ state["shapes"]) @ state["intervals"].T * state["hazards"]
    durations = OUTCOMES[:, 1:]
    before, after = (
        np.exp(-(hazards * passed).sum(1))
        for passed in (state["times"] < durations, state["times"] <= durations)
    )
    return -np.log(np.where(OUTCOMES[:, 0], before - after, after)).mean()


CASES = {
    "hazards": (HazardLoss.fit(OUTCOMES, WEIGHTS, 3), OUTCOMES, hazard_loss),
    "choices": (ChoiceLoss.fit(CHOICES), CHOICES, choice_loss),
    "classes": (LogLoss.fit(CLASSES, WEIGHTS, 3), CLASSES, lambda y, p, _: metrics.log_loss(y, p)),
    "labels": (LabelLogLoss.fit(LABELS, WEIGHTS, LABEL_WEIGHTS), LABELS, label_loss),
    "values": (
        SquaredError.fit(COUNTS, WEIGHTS),
        COUNTS,
        lambda y, p, scale: metrics.mean_squared_error(y / scale, p / scale),
    ),
    "quantiles": (
        PinballLoss.fit(COUNTS, WEIGHTS, 0.8),
        COUNTS,
        lambda y, p, scale: 2 * metrics.mean_pinball_loss(y / scale, p / scale, alpha=0.8),
    ),
    "rates": (PoissonLoss.fit(COUNTS, WEIGHTS), COUNTS, poisson_loss),
}


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_loss_equals_its_metric(kind):
    objective, y, metric = CASES[kind]
    outputs = torch.tensor(np.random.default_rng(1).normal(size=(40, len(objective.base))))
    if metric in (hazard_loss, choice_loss):  # whose responses are not what the loss scores
        expected = metric(objective, outputs.numpy())
    else:
        expected = metric(y, objective.response(outputs).numpy(), objective.state().get("scale"))
    assert objective(outputs, torch.tensor(y)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "kind", [kind for kind in OBJECTIVES if kind != "choices"]
)  # any is, there
def test_an_output_of_zero_is_the_best_constant(kind):
    objective, y, _ = CASES[kind]
    steps = 0.01 * torch.eye(len(objective.base)).double()
    zero, *others = (
        objective.losses(constant.expand(40, -1), torch.tensor(y)).numpy() @ WEIGHTS
        for constant in (0 * steps[0], *steps, *-steps)
    )
    assert zero < min(others)
