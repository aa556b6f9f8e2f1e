"""A linear model of each element and its context. Under a choice, it is a conditional logit."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from sksets._data import Store
from sksets._model import NetworkSpec, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit
from sksets._paths.ridge import INTERCEPT, solve_at_every_penalty

_MAX_CELLS = 2**24  # of the statistics, which are held at once
_SECONDS_PER_CELL = 4e-7


class LinearPath(Path):
    label = "linear"
    stores: ClassVar = {"slopes": torch.float64, "offset": torch.float64}
    serves_sets, serves_elements = False, True
    slopes: Tensor  # (n_statistics, n_outputs)
    offset: Tensor  # (n_outputs,)

    @classmethod
    def applies(cls, sets: Store, spec: NetworkSpec) -> bool:
        return spec.per_element

    @classmethod
    def max_sets(cls, spec: NetworkSpec) -> int:
        return _MAX_CELLS // max(spec.n_statistics, 1)

    @classmethod
    def seconds(cls, sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
        return np.full(len(sizes), _SECONDS_PER_CELL * spec.n_statistics)

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        """One regression without each fold, at the penalty that suits the folds best."""
        unit = data.statistics.shape[1] ** -0.5
        features = torch.nn.functional.pad(unit * data.statistics, (0, 1), value=INTERCEPT)
        masks = [torch.from_numpy(data.folds == fold) for fold in np.unique(data.folds)]
        by_fold = torch.stack(
            [
                solve_at_every_penalty(data.objective, features[~m], data.y[~m], data.weights[~m])
                for m in masks
            ]
        ).double()
        outputs = by_fold.new_zeros(by_fold.shape[1], len(data), data.spec.n_outputs)
        for held_out, solutions in zip(masks, by_fold, strict=True):
            outputs[:, held_out] = features[held_out].double() @ solutions
        best = int((data.objective.losses(outputs, data.y) @ data.weights).argmin())
        weights, path = by_fold[:, best].mean(0), cls(data.spec)
        path.load_state_dict({"slopes": unit * weights[:-1], "offset": INTERCEPT * weights[-1]})
        return PathFit(path, outputs[best][None], is_calibrated=True)

    def forward(self, batch: SetBatch) -> Tensor:
        return batch.statistics.double() @ self.slopes + self.offset

    def rescale(self, weights: Tensor) -> None:
        self.slopes *= weights
        self.offset *= weights
