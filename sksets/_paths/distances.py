"""Distances between the statistics of sets and of anchors, as (n_sets, n_anchors) in float64."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_CACHE_CELLS = 2**17  # numbers that stay in a core's cache


class Focus(NamedTuple):
    """A few statistics, each with a weight."""

    columns: Tensor
    weights: Tensor

    def select(self, statistics: Tensor) -> Tensor:
        return statistics.index_select(1, self.columns) * self.weights

    def distances(self, statistics: Tensor, anchors: Tensor) -> Tensor:
        return manhattan(self.select(statistics), self.select(anchors))


def manhattan(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics, anchors, p=1).double()


def manhattan_by_minimum(statistics: Tensor, anchors: Tensor) -> Tensor:
    """|a - b| = a + b - 2 min(a, b). torch vectorises this on the CPU, and not `manhattan`."""
    side = max(1, math.isqrt(_CACHE_CELLS // statistics.shape[1]))
    minima = statistics.new_empty(len(statistics), len(anchors))
    for rows, results in zip(statistics[:, None].split(side), minima.split(side), strict=True):
        step = side * side // len(rows)
        for columns, result in zip(anchors.split(step), results.split(step, 1), strict=True):
            result.copy_(torch.minimum(rows, columns).sum(2))
    sums = statistics.double().sum(1)[:, None] + anchors.double().sum(1)
    return sums.sub_(minima, alpha=2)


def squared_euclidean(statistics: Tensor, anchors: Tensor) -> Tensor:
    return torch.cdist(statistics.double(), anchors.double()).square_()
