"""Ramps: the few places where the target turns sharply in a single statistic.

A kernel is smooth in all the statistics at once, so it blurs a threshold, such as a delay beyond
which the next flight is late too. A ramp is one statistic, clipped to a short stretch.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

# Ramps lie on a fixed grid of the scaled statistics, so they hold no value of a training set.
_STEP, _N_PLACES = 0.25, 25
_ROUNDS, _PER_ROUND = 4, 16
_PENALTY = 1e-3  # of the fit between the rounds, whose ramps are much alike
_FEW_SETS = 20  # on one side of a place, which then counts for half


class Ramps(NamedTuple):
    columns: Tensor  # among the statistics
    lows: Tensor
    highs: Tensor

    def __call__(self, statistics: Tensor) -> Tensor:
        """(n_sets, n_ramps), from zero up."""
        chosen = statistics.index_select(1, self.columns)
        lows, highs = self.lows.to(chosen), self.highs.to(chosen)
        return chosen.maximum(lows).minimum(highs) - lows


def choose_ramps(statistics: Tensor, target: Tensor, weights: Tensor) -> Ramps:
    """By forward selection under least squares.

    Each round finds, in each statistic, the place where a step would explain most of what the
    ramps so far have left. The best statistics get a ramp around theirs.
    """
    n_sets, n_statistics = statistics.shape
    places = (torch.arange(_N_PLACES) - _N_PLACES // 2) * _STEP
    bins = ((statistics - places[0]) / _STEP).ceil().clamp(0, _N_PLACES).int()
    bins += torch.arange(n_statistics, dtype=torch.int32) * (_N_PLACES + 1)
    entries = np.ones(bins.numel(), np.float32), bins.numpy().ravel()
    shape = n_sets, n_statistics * (_N_PLACES + 1)
    in_bins = csr_matrix((*entries, np.arange(n_sets + 1) * n_statistics), shape).T
    shares = (weights / weights.sum())[:, None]

    def sums_below(values: Tensor) -> Tensor:
        """(n_statistics, n_places, k), over the sets below each place."""
        by_bin = torch.from_numpy(in_bins @ (shares * values).numpy())
        return by_bin.view(n_statistics, _N_PLACES + 1, -1).cumsum(1)[:, :-1]

    below = sums_below(torch.ones_like(shares))[..., 0]
    variances = (below * (1 - below)).clamp(min=0) + _FEW_SETS / n_sets
    is_taken = torch.zeros_like(below, dtype=torch.bool)
    left = centred = target - shares.T @ target
    for _ in range(_ROUNDS):
        gains, best = (sums_below(left).square().sum(2) / variances * ~is_taken).max(1)
        chosen = gains.topk(min(_PER_ROUND, n_statistics)).indices
        is_taken[chosen, best[chosen]] = True
        columns, middles = is_taken.nonzero().T
        ramps = Ramps(columns, places[middles] - _STEP, places[middles] + _STEP)
        design = ramps(statistics)
        design -= shares.T @ design
        gram = design.T @ (shares * design) + _PENALTY * torch.eye(len(columns))
        left = centred - design @ torch.linalg.solve(gram, design.T @ (shares * centred))
    return ramps
