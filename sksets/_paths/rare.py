"""The rare-element path, for targets that a few elements of a large set decide."""

import numpy as np
import torch
from torch import Tensor

from sksets._model import PaddedChunk, SetBatch
from sksets._paths.base import Judge, PathData, PathFit, Problem
from sksets._paths.rare_detectors import Detectors
from sksets._paths.rare_fit import draw_detectors, epoch_seconds, fit_detectors

_LARGE_SET = 64  # in smaller sets, attention finds a rare element by itself
_MAX_OUTPUTS = 100  # training costs the square of the number of detectors
_LEAST_PASSES = 3  # two epochs, and one pass for the out-of-fold outputs


class RarePath(Detectors):
    """Detectors score each element alone, and a set counts by its highest scores."""

    label = "rare elements"
    reads_rows = True
    has_element_effects = True

    @classmethod
    def seconds(cls, problem: Problem) -> np.ndarray | None:
        has_large_sets = np.quantile(problem.sizes, 0.75) > _LARGE_SET
        # A sample of the rows may miss the element.
        if has_large_sets and problem.reads_all_rows and problem.spec.n_outputs <= _MAX_OUTPUTS:
            return _LEAST_PASSES * epoch_seconds(problem.sizes, problem.spec)
        return None

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit | None:
        """Its parts are the directions in which a rare element may move the outputs."""
        path = cls(**draw_detectors(data))
        out_of_fold = fit_detectors(path, data, helps)
        return None if out_of_fold is None else PathFit(path, out_of_fold)

    def forward(self, batch: SetBatch) -> Tensor:
        return self.member_outputs(batch).mean(0)

    def element_effects(self, chunks: list[PaddedChunk]) -> Tensor:
        """(B, N, n_outputs): what each element would add to a set of this set's typical ones.

        Unlike removal, this gives full credit to each of several elements that would suffice.
        """
        scores = torch.cat([self.quick_scores(table) for table in self.tables(chunks)], 2)
        above_typical = scores - _median_of_finite(scores)
        n_counted = scores.new_tensor(self.n_counted)
        gains = above_typical.logaddexp((n_counted - 1).log()) - n_counted.log()
        return (gains @ self.mix[:, None]).mean(0)

    def rescale(self, weights: Tensor) -> None:
        """Members of no weight are dropped."""
        by_member = weights.to(self.mix).repeat_interleave(len(self.mix) // weights.numel())
        kept = by_member > 0
        for name in ("weight", "bias", "embeddings", "readout", "mix", "offset"):
            setattr(self, name, getattr(self, name)[kept])
        # The members are averaged, so those that stay must count for less.
        scales = (by_member[kept] * kept.float().mean())[:, None, None]
        self.mix *= scales
        self.offset *= scales


def _median_of_finite(scores: Tensor) -> Tensor:
    """The lower median along axis 2. On CUDA, `nanmedian` raises in deterministic mode."""
    descending = scores.sort(2, descending=True).values  # padding, at -inf, comes last
    n_finite = scores.isfinite().sum(2, keepdim=True)
    return descending.gather(2, n_finite // 2)
