"""What every task offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sksets._data import Store
from sksets._stored import Variant
from sksets._tasks.reading import read_target
from sksets._tasks.targets import Target

Params = Mapping[str, Any]  # the estimator's


@dataclass
class Task(Variant, ABC):
    """All that depends on the kind of target: reading y, the loss, and the predictions.

    Its fields are what it learns of the target in a first fit. Its predicting methods take the
    model's *results*, which a served model gives too.
    """

    def read(self, y: Any, sets: Store, name: str, params: Params, first: bool) -> Target:
        """The checked target, which the user passed as `name`. It may have no columns yet."""
        return self.encode(read_target(y, sets, name), name, params, first)

    def encode(self, y: np.ndarray, name: str, params: Params, first: bool) -> Target:
        raise NotImplementedError

    def weigh(
        self, target: Target, weights: np.ndarray, sets: Store, name: str, params: Params
    ) -> np.ndarray:
        """Each set's weight in the loss. It refuses targets that would outweigh the rest."""
        return weights

    @abstractmethod
    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        """One of the `losses`, which are passed in by name, as they need torch."""

    @property
    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes that describe the target."""
        return {}

    def response(self, results: np.ndarray) -> np.ndarray:
        """(n_sets, k) probabilities or values."""
        return self.bounded(results)

    def decisions(self, results: np.ndarray) -> np.ndarray:
        """The values whose changes show an element's importance: log odds for probabilities."""
        return self.response(results)

    def watched(self, results: np.ndarray) -> np.ndarray:
        """What a drift report follows."""
        return self.response(results)

    def bounded(self, values: np.ndarray) -> np.ndarray:
        """Predictions, held to what a target can be."""
        return values
