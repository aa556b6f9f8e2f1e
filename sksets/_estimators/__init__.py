"""The scikit-learn estimators."""

from sksets._estimators.classifier import SetTransformerClassifier
from sksets._estimators.encoder import SetTransformerEncoder
from sksets._estimators.regressor import SetTransformerRegressor

__all__ = ["SetTransformerClassifier", "SetTransformerEncoder", "SetTransformerRegressor"]

# Pickles name a class by its module, and only the public one is sure to stay.
for _name in __all__:
    globals()[_name].__module__ = "sksets"
