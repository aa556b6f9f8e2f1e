"""Statistics of any distribution to one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._stored import Stored

_KNOTS = 32  # a power of two, for the bisection
_MIN_RANK_SPREAD = 0.02  # below this, nearly all the sets have one value
_SCORE_GAIN = 1.5  # gives the logarithm of a normal column's scores about unit variance
_MAX_SCORE = 1e6


@dataclass
class RankScaler(Stored):
    """Gives centred ranks, and soft standard scores, which keep what ranks lose: how far out.

    Missing values become zero. Statistics that hardly vary, or that repeat another, are dropped.
    """

    kept: np.ndarray
    knots: np.ndarray  # (n_kept, n_knots), ascending
    ranks: np.ndarray  # at the knots, with unit variance if no values are tied
    center: np.ndarray
    scale: np.ndarray
    gain: np.ndarray
    max_score: float

    @classmethod
    def fit(cls, sample: np.ndarray, keep_constant: bool) -> Self:
        kept, columns, seen = [], [], set()
        for position, values in enumerate(_rounded(sample).T):
            ordered = np.sort(values[~np.isnan(values)])
            ordered = ordered if len(ordered) else np.zeros(1)
            knots = ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)]
            middles = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
            ranks = np.interp(ordered, knots, middles / len(ordered))
            signature = np.interp(values, knots, middles).astype(np.float32).tobytes()
            if ranks.std() > _MIN_RANK_SPREAD and (keep_constant or signature not in seen):
                center, scale = ordered.mean(), ordered.std()
                scores = np.sign(ordered - center) * np.log1p(np.abs(ordered - center) / scale)
                # A rare value has a large score, and should not outweigh the other statistics.
                gain = min(_SCORE_GAIN, 2 * 12**0.5 * ranks.std() / scores.std())
            elif keep_constant:
                center, scale, gain = ordered.mean(), np.abs(ordered).max() or 1, _SCORE_GAIN
            else:
                continue
            seen.add(signature)
            kept.append(position)
            at_knots = (middles / len(ordered) - ranks.mean()) * 12**0.5
            columns.append([*knots, *at_knots, center, scale, gain])
        table = np.array(columns).reshape(len(kept), 2 * _KNOTS + 3)
        knots, ranks, others = map(np.ascontiguousarray, np.split(table, [_KNOTS, 2 * _KNOTS], 1))
        center, scale, gain = others.T.copy()
        return cls(np.array(kept, np.int64), knots, ranks, center, scale, gain, _MAX_SCORE)

    def transform(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranks, and their mean with the scores."""
        values, n_knots = _rounded(raw[:, self.kept]), self.knots.shape[1]
        missing = np.isnan(values)
        knots, at_knots = self.knots.ravel(), self.ranks.ravel()
        below = np.tile(np.arange(len(self.kept)) * n_knots, (len(values), 1))
        last = below + (n_knots - 1)
        for bit in reversed(range(n_knots.bit_length() - 1)):  # np.interp for all columns at once
            below += (knots[below + 2**bit] <= values) << bit
        above = np.minimum(below + 1, last)
        low, width = knots[below], knots[above] - knots[below]
        share = np.clip((values - low) / np.where(width > 0, width, np.inf), 0, 1)
        ranks = at_knots[below] + share * (at_knots[above] - at_knots[below])
        z = (values - self.center) / self.scale
        scores = np.copysign(np.log1p(np.minimum(np.abs(z), self.max_score)), z) * self.gain
        return np.where(missing, 0, ranks), np.where(missing, 0, (ranks + scores) / 2)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To single precision, or ranks would magnify rounding errors. Infinity becomes missing."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32).astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values
