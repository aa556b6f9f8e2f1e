"""Fitting the registered paths that apply, each on the same sets."""

from functools import partial

import numpy as np
import torch

from sksets._model import Objective
from sksets._paths import N_FOLDS, PathData, Stack, applicable
from sksets._runtime import FittedModel, Source
from sksets._training import time_limit
from sksets._training.batches import read_whole
from sksets._training.examples import Examples
from sksets._training.splits import assign_folds, recency_weights, usable_groups
from sksets._training.time_limit import TimeLimit


def fit_paths(
    model: FittedModel, objective: Objective, source: Source, examples: Examples, limit: TimeLimit
) -> Stack:
    """`objective` is the model's, on the CPU."""
    spec, sets = model.module.spec, examples.sets
    path_types = applicable(sets, spec)
    n_sets = min((path.max_sets(spec) for path in path_types.values()), default=len(sets))
    # The published architecture has no statistics, and no other path.
    if not path_types or spec.n_statistics == 0 or len(sets) < 2:
        return Stack(n_sets, spec.n_outputs)

    n_sets = min(n_sets, len(sets))
    for path in path_types.values():
        n_sets = limit.affordable(path.seconds(sets.sizes[:n_sets], spec), time_limit.EACH_PATH)
    rows = np.arange(n_sets)
    groups = usable_groups(sets)
    stack = Stack(n_sets, spec.n_outputs)
    data = PathData(
        spec=spec,
        objective=objective,
        y=torch.tensor(examples.target.values[rows]),
        weights=torch.tensor(examples.weights[rows]),
        recency_weights=torch.tensor(recency_weights(examples)[rows]),
        sizes=source.sizes[rows],
        folds=assign_folds(sets, N_FOLDS)[rows],
        groups=None if groups is None else groups[rows],
        statistics=source.statistics(rows),
        n_candidate_statistics=model.encoding.n_candidate_statistics,
        items=partial(model.encoding.count_items, sets.take(rows)),
        batches=partial(read_whole, source),
        earlier_outputs=partial(stack.total, stack.out_of_fold, n_sets),
        device=model.device,
        seed=model.seed,
        max_seconds=time_limit.EACH_PATH * limit.seconds,
    )
    for name, path in path_types.items():
        stack.try_path(name, path, data)
    return stack
