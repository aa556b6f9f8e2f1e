"""scikit-learn estimators for data where one sample is a set of rows."""

from sksets import datasets, inspection, model_selection, nn, plot, preprocessing
from sksets._data import DataWarning, SetArray, future_targets, group_sets
from sksets._estimators import (
    SetTransformerClassifier,
    SetTransformerEncoder,
    SetTransformerRegressor,
    load,
    save,
)
from sksets._public_names import blank_instance as blank_instance  # pickles call it by this name
from sksets._version import __version__

__all__ = [
    "DataWarning",
    "SetArray",
    "SetTransformerClassifier",
    "SetTransformerEncoder",
    "SetTransformerRegressor",
    "__version__",
    "datasets",
    "future_targets",
    "group_sets",
    "inspection",
    "load",
    "model_selection",
    "nn",
    "plot",
    "preprocessing",
    "save",
]
