"""What inspection may ask of a fitted estimator, beyond its public methods."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_regressor

from sksets._data import Reference, Schema, Store, drift_table
from sksets._encoding import Encoding
from sksets._estimators.base import BaseSetTransformer
from sksets._paths import NETWORKS
from sksets._runtime import FittedModel


class Probe:
    def __init__(self, estimator: BaseSetTransformer):
        self.estimator = estimator

    @property
    def encoding(self) -> Encoding:
        return self.estimator._model.encoding

    @property
    def schema(self) -> Schema:
        return self.estimator._model.schema

    @property
    def reference(self) -> Reference | None:
        return self.estimator._model.reference

    @property
    def size_range(self) -> list[int] | None:
        return self.estimator._model.size_range

    @property
    def has_labels(self) -> bool:
        """Whether it is a classifier of several labels."""
        return getattr(self.estimator, "_label_dtype", None) is not None

    @property
    def is_encoder(self) -> bool:
        return self.estimator._embedding_width() is not None

    @property
    def last_followed(self) -> float | None:
        """The longest duration that a survival model trained on."""
        return getattr(self.estimator, "_last_followed", None)

    @property
    def network_share(self) -> float:
        return self.estimator.path_weights_[NETWORKS]

    @property
    def credited_share(self) -> float:
        """The share of the prediction that `element_effects` accounts for."""
        paths = self.estimator._model.module.paths
        labels = {path.label for path in paths if path.has_element_effects}
        return sum(self.estimator.path_weights_[label] for label in labels)

    def read(self, X: Any) -> Store:
        """Check the input once, for any number of calls below."""
        return self.estimator._read(X)

    def raw_predict(self, sets: Store) -> np.ndarray:
        """(n_sets, n_outputs) log odds, values or embeddings."""
        return self.estimator._raw_predict(sets)

    def respond(self, sets: Store, precision: str | None = None) -> np.ndarray:
        """(n_sets, n_outputs) probabilities or values."""
        outputs = self.estimator._infer(FittedModel.outputs, sets, precision)
        if is_regressor(self.estimator):  # whose values may be held at zero
            return self.estimator._to_raw(outputs)
        return self.estimator._model.objective.response(outputs).numpy()

    def drift_report(self, X: Any) -> pd.DataFrame:
        predict = getattr(self.estimator, "_watched_predictions", None)
        return drift_table(X, self.schema, type(self.estimator).__name__, predict)

    def pooling_weights(self, sets: Store) -> list[np.ndarray]:
        return self.estimator._infer(FittedModel.pooling_weights, sets)

    def element_effects(self, sets: Store) -> list[np.ndarray]:
        """Each element's effect through the paths that can tell, in the units of `raw_predict`."""
        to_raw = self.estimator._to_raw
        outputs = self.estimator._infer(FittedModel.outputs, sets)
        effects = self.estimator._infer(FittedModel.element_effects, sets)
        return [
            to_raw(whole[None]) - to_raw(whole - torch.from_numpy(own))
            for whole, own in zip(outputs, effects, strict=True)
        ]
