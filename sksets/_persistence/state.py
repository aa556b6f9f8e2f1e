"""A fitted model as dicts, lists, scalars and numpy arrays: what files and pickles both hold.

Whoever changes this form, or what is computed from it, adds a migration to `sksets._migrations`.
"""

from typing import Any

import torch

from sksets._data import Reference, Schema
from sksets._encoding import Encoding
from sksets._model import OBJECTIVES, NetworkSpec
from sksets._paths import PATHS
from sksets._predicting import Noise
from sksets._runtime import FittedModel, SetModel, ordinary_torch
from sksets._stored import as_plain
from sksets._tasks import Task


def model_state(model: FittedModel) -> dict[str, Any]:
    weights = _arrays(model.module)
    return {
        "schema": model.schema.state(),
        "task": model.task.state(),
        "encoding": model.encoding.state(),
        "spec": model.module.spec.state(),
        "weights": {name: own for name, own in weights.items() if not name.startswith("paths.")},
        "paths": {name: _arrays(path) for name, path in model.module.paths.items()},
        "objective": {"kind": model.objective.kind, "settings": _arrays(model.objective)},
        "recipe": dict(model.recipe),
        "seed": model.seed,
        "path_weights": dict(model.path_weights),
        "size_range": model.size_range,
        "noise": model.noise and model.noise.state(),
        "reference": model.reference and model.reference.state(),
        "fixed_params": dict(model.fixed_params),
        "tally": model.tally,
        "history": plain_history(model.history),
    }


def model_from_state(state: dict[str, Any], device: torch.device) -> FittedModel:
    with ordinary_torch():
        module = SetModel(NetworkSpec.from_state(state["spec"]), state["seed"])
        module.load_state_dict(_tensors(state["weights"]))
        for name, buffers in state["paths"].items():
            module.paths[name] = PATHS[name](**_tensors(buffers))
        objective = OBJECTIVES[state["objective"]["kind"]](**state["objective"]["settings"])
        return FittedModel(
            Schema.from_state(state["schema"]),
            Task.from_state(state["task"]),
            Encoding.from_state(state["encoding"]),
            module.to(device).eval(),
            objective.to(device),
            state["recipe"],
            state["seed"],
            state["history"],
            state["path_weights"],
            state["size_range"],
            state["noise"] and Noise.from_state(state["noise"]),
            state["reference"] and Reference.from_state(state["reference"]),
            fixed_params=state["fixed_params"],
            tally=state["tally"],
        )


def plain_history(history: Any) -> Any:
    """A history with its tensors and numpy values, which callbacks may record, as Python's."""
    return as_plain(history, lambda value: value.tolist() if hasattr(value, "tolist") else value)


def _arrays(module: torch.nn.Module) -> dict[str, Any]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _tensors(arrays: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
