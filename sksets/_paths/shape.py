"""The shape path: a smooth function of each element and its surroundings, pooled over the set.

A target that follows from a shape, such as an energy, has almost no noise, and needs more precision
than a short training gives the networks. This path is solved exactly instead.
"""

import numpy as np
import torch
from torch import Tensor

from sksets._model import NetworkSpec, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit, Problem
from sksets._paths.shape_fit import MAX_SETS, fit_shape, least_seconds
from sksets._paths.shape_waves import Waves


class ShapePath(Path):
    """Ridge regression on `Waves`.

    Its coefficients are large and cancel. A fit bears the rounding of single precision as a little
    noise, but a prediction is in float64, or a turn of its set would show.
    """

    label = "shape"
    reads_rows = True
    coefficients: Tensor  # (n_features, n_outputs)
    offset: Tensor

    @classmethod
    def applies(cls, spec: NetworkSpec) -> bool:
        return bool(spec.n_shape_columns) and not spec.per_element

    @classmethod
    def seconds(cls, problem: Problem) -> np.ndarray:
        return least_seconds(problem.sizes[:MAX_SETS])

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit:
        waves, (coefficients, offset, out_of_fold) = fit_shape(data)
        path = cls(**waves._asdict(), coefficients=coefficients, offset=offset)
        return PathFit(path, out_of_fold[None])

    def forward(self, batch: SetBatch) -> Tensor:
        waves = Waves(*map(self.get_buffer, Waves._fields))
        return waves.features(batch, torch.float64) @ self.coefficients + self.offset

    def rescale(self, weights: Tensor) -> None:
        self.coefficients *= weights
        self.offset *= weights
