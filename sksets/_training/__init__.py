"""Training a model. The only part of the package that imports skorch."""

from sksets._training.budget import Hardware
from sksets._training.calibration import warn_if_constant
from sksets._training.distributed import join_process_group
from sksets._training.examples import Examples, canonical_order
from sksets._training.net import SetNet, as_history, build_net
from sksets._training.network_spec import network_spec
from sksets._training.recipe import Facts, Recipe, resolve_recipe, rows_read
from sksets._training.reference import (
    choose_reference,
    standardise_embeddings,
    with_predictions_seen,
)
from sksets._training.sizes import with_sizes_seen
from sksets._training.time_limit import TimeLimit
from sksets._training.trainer import Trainer

__all__ = [
    "Examples",
    "Facts",
    "Hardware",
    "Recipe",
    "SetNet",
    "TimeLimit",
    "Trainer",
    "as_history",
    "build_net",
    "canonical_order",
    "choose_reference",
    "join_process_group",
    "network_spec",
    "resolve_recipe",
    "rows_read",
    "standardise_embeddings",
    "warn_if_constant",
    "with_predictions_seen",
    "with_sizes_seen",
]
