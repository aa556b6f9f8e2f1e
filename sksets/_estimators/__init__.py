"""The scikit-learn estimators."""

from sksets._estimators.classifier import SetTransformerClassifier
from sksets._estimators.encoder import SetTransformerEncoder
from sksets._estimators.regressor import SetTransformerRegressor

__all__ = ["SetTransformerClassifier", "SetTransformerEncoder", "SetTransformerRegressor"]
