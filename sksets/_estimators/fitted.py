"""A fitted model, and its versioned form as plain values.

Pickles and saved files both hold this form. Whoever changes it, or what the networks compute from
the stored weights, raises FORMAT_VERSION and migrates the older form in `Fitted.from_state`.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch

from sksets._data import Schema
from sksets._training.checkpoints import plain_history
from sksets._training.hardware import ordinary_torch, resolve_device
from sksets._training.inference import Predictor
from sksets._training.net import SetNet
from sksets._training.objectives import OBJECTIVES
from sksets._training.recipe import Recipe
from sksets._training.trainer import build_net
from sksets.nn._spec import NetworkSpec
from sksets.preprocessing._encoding import Encoding

FORMAT_VERSION = 1


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model is stored in format {version}, which is newer than format "
            f"{FORMAT_VERSION}, the latest that this sksets reads. Upgrade sksets."
        )


@dataclass
class Fitted:
    schema: Schema
    encoding: Encoding
    recipe: Recipe
    seed: int
    net: SetNet
    device_request: str | torch.device  # the parameter that the net's device answers
    predictor: Predictor = field(init=False)

    def __post_init__(self) -> None:
        self.predictor = Predictor(self.net.module_, self.encoding)

    def device_for(self, request: str | torch.device) -> torch.device:
        if request == self.device_request:
            return torch.device(self.net.device)
        return resolve_device(request)

    def continued(self, recipe: Recipe, device: torch.device) -> SetNet:
        """The net to train further: ours, or a copy if it must move or change its dropout."""
        if device == torch.device(self.net.device) and recipe.dropout == self.recipe.dropout:
            return self.net
        state = self.to_state()
        state["spec"] = asdict(replace(self.net.module_.spec, dropout=recipe.dropout))
        return Fitted.from_state(state, device, device).net

    def to_state(self) -> dict[str, Any]:
        """Dicts, lists, scalars and numpy arrays. The optimizer and the callbacks are left out."""
        model, objective = self.net.module_, self.net.criterion_
        return {
            "schema": self.schema.to_dict(),
            "encoding": asdict(self.encoding),
            "recipe": asdict(self.recipe),
            "seed": self.seed,
            "spec": asdict(model.spec),
            "objective": {"kind": objective.kind, "settings": objective.settings()},
            "weights": {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()},
            "history": plain_history(self.net.history),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], device: torch.device, device_request: str | torch.device
    ) -> "Fitted":
        recipe, seed = Recipe(**state["recipe"]), state["seed"]
        objective = OBJECTIVES[state["objective"]["kind"]](**state["objective"]["settings"])
        with ordinary_torch():
            net = build_net(
                NetworkSpec(**state["spec"]), objective, recipe, seed, device, state["history"]
            )
            net.module_.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        schema, encoding = Schema.from_dict(state["schema"]), Encoding.from_dict(state["encoding"])
        return cls(schema, encoding, recipe, seed, net, device_request)
