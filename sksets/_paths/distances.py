"""Distances between the statistics of sets and of anchors, as (n_sets, n_anchors) in float64."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sksets._encoding import CACHE_CELLS
from sksets._paths.ramps import Ramps

MANHATTAN, EUCLIDEAN, SQUARED_EUCLIDEAN = range(3)  # as stored models name them


class Kernel(NamedTuple):
    """One term of the kernel path."""

    metric: int
    relevance: Tensor  # a weight for each statistic
    width: Tensor
    coefficients: Tensor  # (n_anchors, n_outputs), for as many of the first anchors as it uses


class Terms(NamedTuple):
    """All that the kernel path adds up."""

    offset: Tensor  # (n_outputs,)
    linear: Tensor  # (n_statistics, n_outputs)
    kernels: list[Kernel]
    ramps: list[tuple[Ramps, Tensor]]  # with their (n_ramps, n_outputs) slopes


def weighted(statistics: Tensor, relevance: Tensor) -> Tensor:
    """Just the statistics that have a relevance, each multiplied by it."""
    read = relevance.nonzero()[:, 0]
    return statistics.index_select(1, read) * relevance[read].to(statistics)


def distances(metric: int, statistics: Tensor, anchors: Tensor) -> Tensor:
    if metric != MANHATTAN:
        found = torch.cdist(statistics.double(), anchors.double())
        return found if metric == EUCLIDEAN else found.square_()
    if not statistics.is_cpu:
        return torch.cdist(statistics, anchors, p=1).double()
    # |a - b| = a + b - 2 min(a, b). On the CPU, torch vectorises this and not its own `cdist`.
    side = max(1, math.isqrt(CACHE_CELLS // max(statistics.shape[1], 1)))
    minima = statistics.new_empty(len(statistics), len(anchors))
    for rows, results in zip(statistics[:, None].split(side), minima.split(side), strict=True):
        step = side * side // len(rows)
        for columns, result in zip(anchors.split(step), results.split(step, 1), strict=True):
            result.copy_(torch.minimum(rows, columns).sum(2))
    sums = statistics.double().sum(1)[:, None] + anchors.double().sum(1)
    return sums.sub_(minima, alpha=2)


def plain_distances(metric: int, statistics: Tensor, anchors: Tensor) -> Tensor:
    """The same, written out, as ONNX has no operator for distances."""
    if metric == MANHATTAN:
        return (statistics[:, None] - anchors).abs().sum(2)
    products = (anchors @ statistics.T).T
    squares = statistics.square().sum(1, keepdim=True) + anchors.square().sum(1) - 2 * products
    return squares.relu().sqrt() if metric == EUCLIDEAN else squares
