"""The scikit-learn estimators."""

from sksets._estimators.classifier import SetTransformerClassifier
from sksets._estimators.element_classifier import ElementClassifier
from sksets._estimators.element_regressor import ElementRegressor
from sksets._estimators.encoder import SetTransformerEncoder
from sksets._estimators.exporting import export_onnx
from sksets._estimators.probe import Probe
from sksets._estimators.regressor import SetTransformerRegressor
from sksets._estimators.saving import load, save
from sksets._estimators.survival import SetTransformerSurvival
from sksets._estimators.wrappers import also_allowing, unwrap

__all__ = [
    "ElementClassifier",
    "ElementRegressor",
    "Probe",
    "SetTransformerClassifier",
    "SetTransformerEncoder",
    "SetTransformerRegressor",
    "SetTransformerSurvival",
    "also_allowing",
    "export_onnx",
    "load",
    "save",
    "unwrap",
]
