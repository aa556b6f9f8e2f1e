"""A vector per set, which is trained on any target or on none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sksets._data import Store, check_long_table, check_order, check_wild_targets
from sksets._encoding import Signature
from sksets._tasks.base import Params, Task
from sksets._tasks.classes import ClassTask
from sksets._tasks.reading import read_target
from sksets._tasks.targets import Target
from sksets._tasks.values import ValueTask

_MAX_INTEGER_CLASSES = 30  # more distinct whole numbers are likely to be counts
_MIN_SIGNATURE_SCALE = 0.01  # so that a wave that hardly varies is not magnified


@dataclass
class EmbeddingTask(Task):
    """Its results are the embeddings."""

    kind = "embedding"
    trained_on: Task | None = None  # with none, the target is each set's signature
    signature: Signature = field(default_factory=Signature)

    def read(self, y: Any, sets: Store, name: str, params: Params, first: bool) -> Target:
        kind = params["target_type"] if first else self.attributes["target_type_"]
        if kind == "none" or (kind == "auto" and y is None):
            check_long_table(sets, None)
            check_order(sets, y, name)  # the next step of a pipeline no longer sees the ids
            return Target(np.empty((len(sets), 0)))  # the signatures need the fitted encoding
        values = read_target(y, sets, name)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if self.trained_on is None:
            is_classes = _looks_like_classes(values) if kind == "auto" else kind == "classes"
            self.trained_on = ClassTask() if is_classes else ValueTask()
        return self.trained_on.encode(values, name, params, first)

    def weigh(
        self, target: Target, weights: np.ndarray, sets: Store, name: str, params: Params
    ) -> np.ndarray:
        if isinstance(self.trained_on, ValueTask):
            check_wild_targets(
                target.values, weights, sets, name, fix="fit the target's logarithm or its ranks."
            )
        return weights

    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        if self.trained_on is None:
            return losses["values"].fit(target.values, weights, _MIN_SIGNATURE_SCALE)
        return self.trained_on.fit_loss(target, weights, params, losses)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"target_type_": "none" if self.trained_on is None else self.trained_on.kind}


def _looks_like_classes(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iuf":
        return True
    distinct = np.unique(y)
    if y.ndim == 2:
        return bool(np.isin(distinct, (0, 1)).all())
    return 1 < len(distinct) <= _MAX_INTEGER_CLASSES and bool((distinct % 1 == 0).all())
