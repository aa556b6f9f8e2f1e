"""A fitted model as dicts, lists, scalars and numpy arrays: what files and pickles both hold.

Whoever changes this form, or what is computed from it, adds a migration in `migrations.py`.
"""

from typing import Any

import torch

from sksets._data import Reference, Schema
from sksets._encoding import encoding_from_state
from sksets._migrations import upgrade_reference, upgrade_schema
from sksets._model import OBJECTIVES, Constants, InputShape, NetworkSpec
from sksets._predicting import Noise
from sksets._runtime import FittedModel, SetModel, model_type, ordinary_torch

_SPEC_KEYS = (
    "architecture",
    "block",
    "dim_hidden",
    "num_heads",
    "num_blocks",
    "num_inds",
    "num_seeds",
    "ln",
    "dropout",
    "n_estimators",
    "n_statistics",
    "n_network_statistics",
    "n_items",
    "n_outputs",
    "typical_size",
    "n_components",
    "row_width",
    "n_timing",
    "column_dropout",
    "per_element",
    "n_coordinates",
    "distance_knots",
)


def model_state(model: FittedModel) -> dict[str, Any]:
    spec = model.module.spec
    return {
        "schema": model.schema.state(),
        "encoding": model.encoding.state(),
        "spec": {key: getattr(spec, key) for key in _SPEC_KEYS}
        | {
            "constants": spec.constants._asdict(),
            "tables": [shape._asdict() for shape in spec.tables],
            "features": spec.features._asdict(),
        },
        "weights": {name: t.cpu().numpy() for name, t in model.module.state_dict().items()},
        "objective": {"kind": model.objective.kind, "settings": model.objective.state()},
        "recipe": dict(model.recipe),
        "seed": model.seed,
        "path_weights": dict(model.path_weights),
        "size_range": model.size_range,
        "noise": model.noise and model.noise.state(),
        "reference": model.reference and model.reference.state(),
        "history": plain_history(model.history),
    }


def model_from_state(state: dict[str, Any], device: torch.device) -> FittedModel:
    spec = NetworkSpec(
        **{key: state["spec"][key] for key in _SPEC_KEYS},
        constants=Constants(**state["spec"]["constants"]),
        tables=[InputShape(**shape) for shape in state["spec"]["tables"]],
        features=InputShape(**state["spec"]["features"]),
    )
    with ordinary_torch():
        module = SetModel(spec, state["seed"])
        module.load_state_dict({name: torch.tensor(v) for name, v in state["weights"].items()})
        objective = OBJECTIVES[state["objective"]["kind"]](**state["objective"]["settings"])
        return model_type(spec)(
            Schema.from_state(upgrade_schema(state["schema"])),
            encoding_from_state(state["encoding"]),
            module.to(device).eval(),
            objective.to(device),
            state["recipe"],
            state["seed"],
            state["history"],
            state["path_weights"],
            state["size_range"],
            state["noise"] and Noise(**state["noise"]),
            state["reference"] and Reference.from_state(upgrade_reference(state["reference"])),
        )


def plain_history(value: Any) -> Any:
    """A history with its tensors and numpy values, which callbacks may record, as Python's."""
    if isinstance(value, dict):
        return {key: plain_history(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_history(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
