"""What inspection may ask of a fitted estimator, beyond its public methods."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from sksets._data import Store, drift_table
from sksets._estimators.fitting import Fitting
from sksets._runtime import FittedModel


class Probe:
    def __init__(self, estimator: Fitting):
        self.estimator, self.task = estimator, estimator._task
        self.read = estimator._read  # it checks the input once, for any number of calls below
        self._infer = estimator._infer
        self._model = model = estimator._model
        self.encoding, self.schema = model.encoding, model.schema
        self.reference, self.size_range = model.reference, model.size_range
        # The share of the prediction that `element_effects` accounts for.
        credited = (path for path in model.module.paths.values() if path.has_element_effects)
        self.credited_share = sum(model.path_weights[path.label] for path in credited)

    def raw_predict(self, sets: Store) -> np.ndarray:
        """(n_sets, n_outputs) log odds, values or embeddings."""
        return self.task.decisions(self._infer(FittedModel.results, sets))

    def respond(self, sets: Store, precision: str | None = None) -> np.ndarray:
        """(n_sets, n_outputs) probabilities or values."""
        return self.task.response(self._infer(FittedModel.results, sets, precision))

    def drift_report(self, X: Any) -> pd.DataFrame:
        return drift_table(
            X,
            self.schema,
            type(self.estimator).__name__,
            lambda sets: self.task.watched(self._infer(FittedModel.results, sets)),
            self.encoding.frame,
        )

    def pooling_weights(self, sets: Store) -> list[np.ndarray]:
        return self._infer(FittedModel.pooling_weights, sets)

    def element_effects(self, sets: Store) -> list[np.ndarray]:
        """Each element's effect through the paths that can tell, in the units of `raw_predict`."""

        def decisions(outputs: torch.Tensor) -> np.ndarray:
            return self.task.decisions(self._model.results_of(outputs))

        outputs = self._infer(FittedModel.outputs, sets)
        effects = self._infer(FittedModel.element_effects, sets)
        return [
            decisions(whole[None]) - decisions(whole - torch.from_numpy(own))
            for whole, own in zip(outputs, effects, strict=True)
        ]
