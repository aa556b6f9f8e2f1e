"""The item path: a linear model on the counts of levels, however many there are."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sksets._data import Store
from sksets._encoding import N_VIEWS
from sksets._model import NetworkSpec, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit
from sksets._paths.items_fit import fit_linear

_MAX_WEIGHTS = 2**22  # of one view. The fit holds about a hundred numbers for each
_SECONDS_PER_SET = 1e-4  # on one core of a recent server
_SECONDS_PER_ELEMENT = 1e-6


class ItemPath(Path):
    """Its parts are the views of the counts, which the stack weighs."""

    label = "items"
    stores: ClassVar = {"weight": torch.float32, "offset": torch.float64}
    weight: Tensor  # (N_VIEWS * n_items, n_outputs)
    offset: Tensor  # (N_VIEWS, n_outputs)

    @classmethod
    def applies(cls, sets: Store, spec: NetworkSpec) -> bool:
        return 0 < spec.n_items * spec.n_outputs <= _MAX_WEIGHTS

    @classmethod
    def seconds(cls, sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
        return _SECONDS_PER_SET + _SECONDS_PER_ELEMENT * sizes

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        counts, n_items = data.items(), data.spec.n_items
        views = (counts[:, view * n_items : (view + 1) * n_items] for view in range(N_VIEWS))
        fits = [fit_linear(view, data) for view in views]
        path = cls(data.spec)
        path.weight = torch.cat([fit.weight for fit in fits]) / N_VIEWS
        path.offset = torch.stack([fit.offset for fit in fits]) / N_VIEWS
        return PathFit(path, torch.stack([fit.out_of_fold for fit in fits]))

    def forward(self, batch: SetBatch) -> Tensor:
        columns, values, offsets = batch.read_items()
        sums = functional.embedding_bag(
            columns, self.weight, offsets, mode="sum", per_sample_weights=values.to(self.weight)
        )
        return sums + self.offset.sum(0)

    def rescale(self, weights: Tensor) -> None:
        by_view = weights.expand(N_VIEWS)
        self.weight.unflatten(0, (N_VIEWS, -1)).mul_(by_view[:, None, None])
        self.offset *= by_view[:, None]

    def for_export(self) -> nn.Module:
        return _Exported(self)


class _Exported(nn.Module):
    """A served model pads each set's items with zeros, so a plain sum will do."""

    def __init__(self, path: ItemPath):
        super().__init__()
        self.path = path

    def forward(self, batch: SetBatch) -> Tensor:
        columns, values, _ = batch.read_items()
        return (self.path.weight[columns] * values[..., None]).sum(1) + self.path.offset.sum(0)
