"""The rare-element path, for targets that a few elements of a large set decide."""

import numpy as np
import torch
from torch import Tensor, nn

from sksets._model import PaddedChunk, SetBatch
from sksets._paths.base import Judge, Path, PathData, PathFit, Problem
from sksets._paths.rare_detectors import Detectors, element_tables
from sksets._paths.rare_fit import epoch_seconds, fit_detectors

_LARGE_SET = 64  # in smaller sets, attention finds a rare element by itself
_MAX_OUTPUTS = 100  # training costs the square of the number of detectors
_LEAST_PASSES = 3  # two epochs, and one pass for the out-of-fold outputs


class RarePath(Path):
    """Detectors score each element alone, and a set counts by its highest scores."""

    label = "rare elements"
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
        fitted = fit_detectors(data, helps)
        if fitted is None:
            return None
        detectors, out_of_fold = fitted
        return PathFit(cls(**detectors._asdict()), out_of_fold)

    @property
    def detectors(self) -> Detectors:
        return Detectors(*(getattr(self, name) for name in Detectors._fields))

    def forward(self, batch: SetBatch) -> Tensor:
        return self.detectors.member_outputs(batch).mean(0)

    def element_effects(self, chunks: list[PaddedChunk]) -> Tensor:
        """What each element would add to a set of this set's typical ones.

        Unlike removal, this gives full credit to each of several elements that would suffice.
        """
        detectors = self.detectors
        tables = [table for chunk in chunks for table in element_tables(chunk)]
        scores = torch.cat([detectors.all_scores(table) for table in tables], 2)
        above_typical = scores - _median_of_finite(scores)
        n_top = detectors.n_top
        gains = above_typical.logaddexp((n_top - 1).to(scores).log()) - n_top.log()
        return (gains @ detectors.mix[:, None]).mean(0)

    def rescale(self, weights: Tensor) -> None:
        """Members of no weight are dropped."""
        detectors = self.detectors
        weights = weights.to(detectors.mix).flatten()
        by_member = weights.repeat_interleave(len(detectors.mix) // len(weights))
        for name, tensor in detectors.weighted(by_member)._asdict().items():
            setattr(self, name, tensor)

    def for_export(self) -> nn.Module:
        return _Exported(self)


class _Exported(nn.Module):
    """Scores all the elements at once, and takes the same number of top scores from any set."""

    def __init__(self, path: RarePath):
        super().__init__()
        self.path = path
        self.n_top = int(path.detectors.n_top)

    def forward(self, batch: SetBatch) -> Tensor:
        detectors, chunk = self.path.detectors, batch.buckets[0][0]
        assert chunk.mask is not None
        n_detectors = detectors.readout.shape[2]
        scores = []
        for table in element_tables(chunk):
            weight, bias, embeddings = detectors.first_layer(table)
            h = table.rows.numbers @ weight[:, None] + bias[:, None, None]
            if table.rows.codes.shape[2]:
                h = h + embeddings[:, detectors.embedding_rows(table.rows.codes)].sum(-2)
            hidden = h[..., n_detectors:].relu() @ detectors.readout[:, None]
            scores.append(h[..., :n_detectors] + hidden)
        is_real = chunk.mask.to(detectors.mix.dtype)
        masked = torch.cat(scores, 2) + is_real.log()[..., None]
        padded = nn.functional.pad(masked, (0, 0, 0, self.n_top), value=-torch.inf)
        top = padded.topk(self.n_top, 2).values
        highest = top[:, :, 0]
        n_counted = is_real.sum(1, keepdim=True).clamp(max=self.n_top)
        mean = (top - highest[:, :, None]).exp().sum(2) / n_counted
        return ((highest + mean.log()) @ detectors.mix + detectors.offset).mean(0)


def _median_of_finite(scores: Tensor) -> Tensor:
    """The lower median along axis 2. On CUDA, `nanmedian` raises in deterministic mode."""
    descending = scores.sort(2, descending=True).values  # padding, at -inf, comes last
    n_finite = scores.isfinite().sum(2, keepdim=True)
    return descending.gather(2, n_finite // 2)
