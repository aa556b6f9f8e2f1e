"""Figures of training and of explanations. They need the "plot" extra, matplotlib."""

from sksets.plot._effects import dependence, effects
from sksets.plot._elements import importance_map, top_elements
from sksets.plot._model import feature_importance, training_curves
from sksets.plot._survival import survival_curves
from sksets.plot._waterfall import waterfall

__all__ = [
    "dependence",
    "effects",
    "feature_importance",
    "importance_map",
    "survival_curves",
    "top_elements",
    "training_curves",
    "waterfall",
]
