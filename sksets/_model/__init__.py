"""The estimators' networks, the batches that they read, and their objectives."""

from sksets._model.batch import Inputs, Items, PaddedChunk, SetBatch, send
from sksets._model.choices import ChoiceLoss
from sksets._model.default_network import DefaultNetwork
from sksets._model.eager import LBFGS, AdamW, EagerOptimizer
from sksets._model.element_network import ElementNetwork
from sksets._model.embeddings import sum_of_rows
from sksets._model.hazards import HazardLoss
from sksets._model.learning_rate import schedule
from sksets._model.member_layers import HiddenLinear, MemberLinear
from sksets._model.objectives import (
    LabelLogLoss,
    LogLoss,
    Objective,
    PinballLoss,
    PoissonLoss,
    SquaredError,
)
from sksets._model.paper_network import PaperEnsemble
from sksets._model.pooling import PoolingNetwork
from sksets._model.spec import InputSpec, NetworkSpec, plan_embeddings

# By the name that stored models give.
OBJECTIVES: dict[str, type[Objective]] = {
    objective.kind: objective
    for objective in (
        LogLoss,
        LabelLogLoss,
        SquaredError,
        PinballLoss,
        PoissonLoss,
        HazardLoss,
        ChoiceLoss,
    )
}

__all__ = [
    "LBFGS",
    "OBJECTIVES",
    "AdamW",
    "ChoiceLoss",
    "DefaultNetwork",
    "EagerOptimizer",
    "ElementNetwork",
    "HazardLoss",
    "HiddenLinear",
    "InputSpec",
    "Inputs",
    "Items",
    "LabelLogLoss",
    "LogLoss",
    "MemberLinear",
    "NetworkSpec",
    "Objective",
    "PaddedChunk",
    "PaperEnsemble",
    "PinballLoss",
    "PoissonLoss",
    "PoolingNetwork",
    "SetBatch",
    "SquaredError",
    "plan_embeddings",
    "schedule",
    "send",
    "sum_of_rows",
]
