"""Following sets through a search or a pipeline to the sksets model inside."""

from typing import Any

import numpy as np

from sksets._data import SetArray, Store, read_sets
from sksets._estimators import Probe, unwrap


def model_and_sets(estimator: Any, X: Any) -> tuple[Probe, Store, tuple[str, ...]]:
    """The final estimator, `X` as it reaches that estimator, and the order of the tables in `X`."""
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
    return model, sets, tuple(given.tables) if isinstance(given, SetArray) else sets.table_names


def in_order_of(tables: tuple[str, ...], sets: Store, values: list[np.ndarray]) -> list[np.ndarray]:
    """Values per element, moved from the order of the tables in `fit` to the given one."""
    if tables == sets.table_names:
        return values
    edges = np.cumsum([table.sizes for table in sets.tables[:-1]], axis=0).T
    order = [sets.table_names.index(name) for name in tables]
    parts = map(np.split, values, edges)
    return [np.concatenate([by_table[j] for j in order]) for by_table in parts]
