"""The estimators' networks, their other paths, and their objectives."""

from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.exportable import ExportableModel
from sksets._model.heap import keep_freed_memory
from sksets._model.kernel_path import (
    Focus,
    FoldKernelPath,
    KernelPath,
    manhattan,
    manhattan_by_minimum,
    squared_euclidean,
)
from sksets._model.member_layers import HiddenLinear
from sksets._model.model import SetModel
from sksets._model.network import PoolingNetwork
from sksets._model.objectives import (
    OBJECTIVES,
    Classes,
    Labels,
    Objective,
    Quantiles,
    Rates,
    Values,
)
from sksets._model.rare_path import RarePath
from sksets._model.spec import Constants, InputShape, NetworkSpec
from sksets._model.workers import Workers, cpu_workers

__all__ = [
    "OBJECTIVES",
    "Chunk",
    "Classes",
    "Constants",
    "ExportableModel",
    "Focus",
    "FoldKernelPath",
    "HiddenLinear",
    "InputShape",
    "Inputs",
    "KernelPath",
    "Labels",
    "NetworkSpec",
    "Objective",
    "PoolingNetwork",
    "Quantiles",
    "RarePath",
    "Rates",
    "SetBatch",
    "SetModel",
    "Values",
    "Workers",
    "cpu_workers",
    "keep_freed_memory",
    "manhattan",
    "manhattan_by_minimum",
    "squared_euclidean",
]
