"""Classes, labels, and choices among a set's elements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import Store, check_class_spellings, level_places
from sksets._tasks.base import Params, Task
from sksets._tasks.class_weights import class_weights, label_weights
from sksets._tasks.reading import as_labels, check_width
from sksets._tasks.targets import ChoiceTarget, ClassTarget, Target


@dataclass
class ClassTask(Task):
    """Its results are logits."""

    kind = "classes"
    # Or the positions of the labels. A first fit finds them, unless they were announced.
    classes: np.ndarray = field(default_factory=lambda: np.empty(0))
    label_dtype: str | None = None  # None for one class per set

    def encode(self, y: np.ndarray, name: str, params: Params, first: bool) -> Target:
        y = as_labels(y)
        if first:
            self._learn_classes(y)
        if self.label_dtype is not None:
            return Target(check_width(y, len(self.classes)).astype(np.int64))
        if y.ndim != 1:
            raise ValueError(f"y has {y.shape[1]} columns, but the model has one class per set.")
        indices = level_places(y, self.classes)
        if (indices < 0).any():
            raise ValueError(
                f"The label {y[indices < 0][:1].tolist()[0]!r} is not among the model's classes, "
                f"{self.classes[:20].tolist()}. Fit afresh on data that has it, or list it in "
                "`classes` on the first call to partial_fit."
            )
        return ClassTarget(indices.astype(np.int64), len(self.classes))

    def weigh(
        self, target: Target, weights: np.ndarray, sets: Store, name: str, params: Params
    ) -> np.ndarray:
        # With several labels, the loss weighs each one.
        if params.get("class_weight") is None or not isinstance(target, ClassTarget):
            return weights
        by_class = class_weights(params["class_weight"], self.classes, target.values, weights)
        return weights * by_class[target.values]

    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        y = target.values
        if isinstance(target, ChoiceTarget):
            return losses["choices"].fit(y)
        if isinstance(target, ClassTarget):
            return losses["classes"].fit(y, weights, target.n_classes)
        by_label = label_weights(params.get("class_weight"), y, weights)
        return losses["labels"].fit(y, weights, by_label)

    def for_metric(self, y: np.ndarray) -> np.ndarray:
        if self.label_dtype is None:  # a class in another spelling would always count as wrong
            classes = [*self.classes.tolist(), *pd.unique(y.ravel()).tolist()]
            check_class_spellings(classes, "fit and of y")
        return y

    @property
    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.classes}

    def predictions(self, results: np.ndarray) -> np.ndarray:
        if self.label_dtype is None:
            return self.classes[results.argmax(1)]
        return (results > 0).astype(self.label_dtype)

    def log_probabilities(self, results: np.ndarray) -> np.ndarray:
        if self.label_dtype is None:
            return results - np.logaddexp.reduce(results, axis=1, keepdims=True)
        return -np.logaddexp(0, -results)

    def response(self, results: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(results))

    def decisions(self, results: np.ndarray) -> np.ndarray:
        if self.label_dtype is not None:
            return results
        if len(self.classes) == 2:
            return np.diff(results)
        return results - results.mean(1, keepdims=True)

    def watched(self, results: np.ndarray) -> np.ndarray:
        """Of two classes, the second says it all."""
        is_binary = self.label_dtype is None and len(self.classes) == 2
        return self.response(results)[:, 1:] if is_binary else self.response(results)

    def _learn_classes(self, y: np.ndarray) -> None:
        if y.ndim == 2:
            self.classes, self.label_dtype = np.arange(y.shape[1]), y.dtype.name
            return
        self.classes = self.classes if len(self.classes) else np.unique(y)
        check_class_spellings(self.classes.tolist())
        if len(self.classes) < 2:
            raise ValueError(
                f"y has only one class, {self.classes.tolist()}, so there is nothing to tell "
                "apart. Pass sets of at least two classes."
            )
