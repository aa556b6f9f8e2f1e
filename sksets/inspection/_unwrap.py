"""Following sets through a search or a pipeline to the sksets model inside."""

from typing import Any

import numpy as np

from sksets._data import Allow, SetArray, Store, allowing, read_sets
from sksets._estimators import Probe, also_allowing, unwrap


def model_and_sets(estimator: Any, X: Any, allow: Allow) -> tuple[Probe, Store, Store]:
    """The final estimator, `X` as it reaches that estimator, and `X` as it was given."""
    model, transformed = unwrap(also_allowing(estimator, allow), X)
    sets = model.read(transformed)
    is_read_anew = transformed is not X or isinstance(X, SetArray)
    with allowing(model.estimator.allow):
        given = read_sets(X) if is_read_anew else model.schema.as_shown(sets)
    if not np.array_equal(given.sizes, sets.sizes):
        raise ValueError(
            "The pipeline adds or removes elements, so values cannot be traced back to X. "
            "Pass its last step, with the sets as they reach it."
        )
    return model, sets, given


def in_order_of(given: Store, sets: Store, values: list[np.ndarray]) -> list[np.ndarray]:
    """Values per element, moved from the order of the tables in `fit` to the given one."""
    if given.table_names == sets.table_names:
        return values
    edges = np.cumsum([table.sizes for table in sets.tables[:-1]], axis=0).T
    order = [sets.table_names.index(name) for name in given.table_names]
    parts = map(np.split, values, edges)
    return [np.concatenate([by_table[j] for j in order]) for by_table in parts]
