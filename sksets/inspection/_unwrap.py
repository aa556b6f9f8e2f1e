"""Following sets through a search or a pipeline to the sksets model inside."""

from typing import Any

import numpy as np

from sksets._data import Store, read_sets
from sksets._estimators import Probe, unwrap


def model_and_sets(estimator: Any, X: Any) -> tuple[Probe, Store]:
    """The final estimator, and `X` as it reaches that estimator."""
    (steps, estimator), given = unwrap(estimator), X
    for step in steps:
        X = step.transform(X)
    model = Probe(estimator)
    sets = model.read(X)
    if X is not given and not np.array_equal(read_sets(given).sizes, sets.sizes):
        raise ValueError(
            "The pipeline adds or removes elements, so values cannot be traced back to X. "
            "Pass its last step, with the sets as they reach it."
        )
    return model, sets
