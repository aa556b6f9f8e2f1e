"""The paths that predict beside the networks, their registry, and the stack that weighs them."""

from sksets._paths.base import N_FOLDS, Path, PathData, PathFit, Problem
from sksets._paths.blending import Blend, fit_blend, likelihood_gain
from sksets._paths.registry import NETWORKS, PATHS, path_weights, paths_for
from sksets._paths.stack import Stack

__all__ = [
    "NETWORKS",
    "N_FOLDS",
    "PATHS",
    "Blend",
    "Path",
    "PathData",
    "PathFit",
    "Problem",
    "Stack",
    "fit_blend",
    "likelihood_gain",
    "path_weights",
    "paths_for",
]
