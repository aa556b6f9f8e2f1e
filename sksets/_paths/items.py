"""The item path: a linear model on the counts of levels, however many there are."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sksets._encoding import N_VIEWS
from sksets._model import SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit, Problem
from sksets._paths.items_fit import fit_linear

_MAX_WEIGHTS = 2**22  # of one view. The fit holds about a hundred numbers for each
_SECONDS_PER_SET = 1e-4  # on one core of a recent server
_SECONDS_PER_ELEMENT = 1e-6


class ItemPath(Path):
    """Its parts are the views of the counts, which the stack weighs."""

    label = "items"
    weight: Tensor  # (N_VIEWS * n_items, n_outputs)
    offset: Tensor  # (N_VIEWS, n_outputs)

    @classmethod
    def seconds(cls, problem: Problem) -> np.ndarray | None:
        if not 0 < problem.spec.n_items * problem.spec.n_outputs <= _MAX_WEIGHTS:
            return None
        return _SECONDS_PER_SET + _SECONDS_PER_ELEMENT * problem.sizes

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        counts, n_items = data.items(), data.problem.spec.n_items
        views = (counts[:, view * n_items : (view + 1) * n_items] for view in range(N_VIEWS))
        slopes, offsets, outputs = zip(*(fit_linear(view, data) for view in views), strict=True)
        path = cls(weight=torch.cat(slopes) / N_VIEWS, offset=torch.stack(offsets) / N_VIEWS)
        return PathFit(path, torch.stack(outputs))

    def forward(self, batch: SetBatch) -> Tensor:
        columns, values, offsets = batch.read_items()
        if offsets is None:  # a served model pads each set's items with zeros
            return (self.weight[columns] * values[..., None]).sum(1) + self.offset.sum(0)
        sums = functional.embedding_bag(
            columns, self.weight, offsets, mode="sum", per_sample_weights=values.to(self.weight)
        )
        return sums + self.offset.sum(0)

    def rescale(self, weights: Tensor) -> None:
        by_view = weights.expand(N_VIEWS)
        self.weight.unflatten(0, (N_VIEWS, -1)).mul_(by_view[:, None, None])
        self.offset *= by_view[:, None]
