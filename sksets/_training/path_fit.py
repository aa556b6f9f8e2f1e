"""Fitting the registered paths that apply, each on the same sets."""

from functools import partial

import numpy as np
import torch
from scipy.stats import rankdata

from sksets._model import Objective
from sksets._paths import N_FOLDS, PATHS, PathData, Stack
from sksets._runtime import FittedModel, Source
from sksets._training import time_limit
from sksets._training.batches import read_whole
from sksets._training.examples import Examples
from sksets._training.splits import assign_folds, time_order, usable_groups
from sksets._training.time_limit import TimeLimit

_RECENCY = 1.0  # the latest sets weigh e times as much as the earliest


def fit_paths(
    model: FittedModel, objective: Objective, source: Source, examples: Examples, limit: TimeLimit
) -> Stack:
    """`objective` is the model's, on the CPU."""
    spec, sets = model.module.spec, examples.sets
    path_types = {name: path for name, path in PATHS.items() if path.applies(sets, spec)}
    n_sets = min((path.max_sets(spec) for path in path_types.values()), default=len(sets))
    # The published architecture has no statistics, and no other path.
    if not path_types or spec.n_statistics == 0 or len(sets) < 2:
        return Stack(n_sets, spec.n_outputs)

    n_sets = min(n_sets, len(sets))
    for path in path_types.values():
        n_sets = limit.affordable(path.seconds(sets.sizes[:n_sets], spec), time_limit.EACH_PATH)
    rows = np.arange(n_sets)
    groups = usable_groups(sets)
    data = PathData(
        spec=spec,
        objective=objective,
        y=torch.tensor(examples.target.values[rows]),
        weights=torch.tensor(examples.weights[rows]),
        recency_weights=torch.tensor(_recency_weights(examples)[rows]),
        sizes=source.sizes[rows],
        folds=assign_folds(sets, N_FOLDS)[rows],
        groups=None if groups is None else groups[rows],
        statistics=source.statistics(rows),
        batches=partial(read_whole, source),
        device=model.device,
        seed=model.seed,
        max_seconds=time_limit.EACH_PATH * limit.seconds,
    )
    stack = Stack(n_sets, spec.n_outputs)
    for name, path in path_types.items():
        stack.try_path(name, path, data)
    return stack


def _recency_weights(examples: Examples) -> np.ndarray:
    weights = examples.weights
    periods = time_order(examples.sets)
    if periods is not None:
        weights = weights * np.exp(_RECENCY * rankdata(periods) / len(periods))
    return weights / weights.mean()
