"""The paths that predict beside the networks, their registry, and the stack that weighs them."""

from sksets._paths.base import N_FOLDS, Path, PathData, PathFit, ReadBatches
from sksets._paths.blending import Blend, fit_blend
from sksets._paths.registry import NETWORKS, PATHS, applicable, path_weights
from sksets._paths.stack import Stack

__all__ = [
    "NETWORKS",
    "N_FOLDS",
    "PATHS",
    "Blend",
    "Path",
    "PathData",
    "PathFit",
    "ReadBatches",
    "Stack",
    "applicable",
    "fit_blend",
    "path_weights",
]
