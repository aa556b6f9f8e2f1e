"""What the estimators share with serving: from outputs to predictions. Nothing here uses torch."""

from sksets._predicting.classes import ClassPredictions
from sksets._predicting.curves import SurvivalPredictions
from sksets._predicting.exported import (
    input_names,
    read_document,
    read_verified,
    turn_off_telemetry,
    with_document,
)
from sksets._predicting.noise import Noise, noise_shapes
from sksets._predicting.values import ValuePredictions

__all__ = [
    "ClassPredictions",
    "Noise",
    "SurvivalPredictions",
    "ValuePredictions",
    "input_names",
    "noise_shapes",
    "read_document",
    "read_verified",
    "turn_off_telemetry",
    "with_document",
]
