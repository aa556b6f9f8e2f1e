"""The points that a kernel compares each set with, and the features that they give.

A model stores its anchors, so they must not be the statistics of training sets. They are points of
a coarse grid near those sets. The regression still reads the exact statistics, through their
similarities to the anchors (Nyström's method), so the rounding costs next to nothing.
"""

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from sksets._encoding import count_keys

_MAX_ANCHORS = 512  # a fit is quadratic in these
_MAX_ENTRIES = 2**21  # of the anchors: the model stores them, and each prediction reads them
_MIN_ANCHORS = 256  # however many statistics there are
_STEPS = 3  # of the grid in a standard deviation, which gives a normal statistic about 16 values
_REACH = 8 * _STEPS  # from zero. The scaled statistics have soft tails, and hardly go farther
# An anchor takes only values that this many keys reach. Of a handful of keys, each may have a range
# to itself, so one sharer is asked for in every eight keys.
_MIN_SHARERS, _KEYS_PER_SHARER = 3, 8
_JITTER = 1e-3  # keeps the anchors' Gram matrix invertible where some are equal


def choose_anchors(statistics: Tensor, keys: np.ndarray) -> Tensor:
    """Each statistic of the first sets, moved to the nearest grid value that several keys reach."""
    n_statistics, grid = statistics.shape[1], np.arange(-_REACH, _REACH + 1)
    sample = statistics[: max(_MIN_ANCHORS, _MAX_ENTRIES // n_statistics)].numpy()
    keys = keys[: len(sample)]
    places = np.rint(sample * _STEPS).clip(-_REACH, _REACH).astype(np.int64) + _REACH

    # A column for each place in each statistic's grid.
    columns = (places + np.arange(n_statistics) * len(grid)).ravel()
    offsets = np.arange(len(sample) + 1) * n_statistics
    shape = len(sample), n_statistics * len(grid)
    n_sharers = count_keys(csr_matrix((np.ones(len(columns)), columns, offsets), shape), keys)
    needed = np.clip(len(np.unique(keys)) // _KEYS_PER_SHARER, 1, _MIN_SHARERS)
    is_shared = n_sharers.reshape(n_statistics, 1, len(grid)) >= needed

    steps = np.abs(grid[:, None] - grid).astype(np.int8)
    nearest = np.where(is_shared, steps, len(grid)).argmin(2)  # (n_statistics, len(grid))
    moved = grid[nearest[np.arange(n_statistics), places[:_MAX_ANCHORS]]]
    return torch.from_numpy(moved / _STEPS).to(statistics)


class Basis:
    """Features whose inner products approximate a kernel.

    It takes the (n_points, n_anchors) distances of some points, which set the kernel's width, and
    those between the anchors in float64.
    """

    def __init__(self, distances: Tensor, between_anchors: Tensor, relative_width: float):
        self.width = relative_width * distances.mean().clamp(min=1e-6)
        gram = (between_anchors / -self.width).exp_()
        gram.diagonal().add_(_JITTER)
        identity = torch.eye(len(gram), dtype=gram.dtype)
        inverse = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), identity, upper=False)
        self.whitening = inverse.T.to(distances)

    def features(self, distances: Tensor) -> Tensor:
        return (distances / -self.width).exp_() @ self.whitening

    def on_similarities(self, slopes: Tensor) -> Tensor:
        """From slopes on the features to coefficients of the similarities to the anchors."""
        return self.whitening @ slopes
