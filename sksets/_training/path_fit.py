"""Fitting the registered paths that apply, each on the same outputs."""

from functools import partial

import numpy as np
import torch

from sksets._encoding import count_items, key_numbers
from sksets._model import Objective
from sksets._paths import N_FOLDS, PathData, Problem, Stack, paths_for
from sksets._runtime import FittedModel, Source
from sksets._training.budget import EACH_PATH, TimeLimit
from sksets._training.examples import Examples
from sksets._training.splits import assign_folds, independent_units, recency_weights


def fit_paths(
    model: FittedModel, objective: Objective, source: Source, examples: Examples, limit: TimeLimit
) -> Stack:
    """They get the outputs of the first pieces, as many as the most demanding path can take.

    `objective` is the model's, on the CPU.
    """
    spec, sets, pieces = model.module.spec, examples.sets, source.pieces
    n_rows = int(pieces.n_own.sum())
    if not (spec.n_statistics or spec.n_shape_columns):  # as in the published architecture
        return Stack(n_rows, spec.n_outputs)

    # One key's histories are kin even where no groups say so, and so are one set's elements.
    is_independent = sets.groups is None and not (sets.is_history or spec.per_element)
    sizes = np.ones(n_rows, np.int64) if spec.per_element else sets.sizes
    problem = Problem(spec, sizes, is_independent, model.encoding.n_read is None)
    tried = {}
    for name, path in paths_for(spec).items():
        seconds = path.seconds(problem)
        if seconds is not None:
            tried[name] = path
            n_rows = limit.affordable(seconds[:n_rows], EACH_PATH)

    used = np.flatnonzero(pieces.n_own.cumsum() <= n_rows)
    outputs, owners = pieces.outputs(used), pieces.sets[used].repeat(pieces.n_own[used])
    stack, folds = Stack(len(outputs), spec.n_outputs), assign_folds(sets, N_FOLDS)[owners]
    if len(np.unique(folds)) < 2:
        return stack

    def per_output(weights: np.ndarray) -> torch.Tensor:
        own = weights[owners] * examples.shares[outputs]
        return torch.tensor(own / own.mean())

    data = PathData(
        problem=problem._replace(sizes=sizes[: len(outputs)]),
        objective=objective,
        y=torch.tensor(examples.target.values[outputs]),
        weights=per_output(examples.weights),
        recency_weights=per_output(recency_weights(examples)),
        folds=folds,
        groups=independent_units(examples, owners),
        keys=key_numbers(sets)[owners],
        statistics=source.statistics(used),
        n_candidate_statistics=model.encoding.n_candidate_statistics,
        items=lambda: count_items(model.encoding.items, sets.take(used)),
        batches=source.read_whole,
        earlier_outputs=partial(stack.total, stack.out_of_fold, len(outputs)),
        device=model.device,
        seed=model.seed,
        max_seconds=EACH_PATH * limit.seconds,
    )
    for name, path in tried.items():
        stack.try_path(name, path, data)
    return stack
