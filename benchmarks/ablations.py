"""What each part of the default model is worth: the change in score when it is taken out."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from accuracy import fit_sksets
from runner import run, table
from tasks import Split, Task

from sksets._data import replacing
from sksets._encoding import scaling, table_fit
from sksets._model import default_network
from sksets._paths import PATHS, blending, kernel_leaving_one_out
from sksets._training import trainer


def without_kernels(*parts: int) -> Any:
    """The parts are the linear map and the Laplace, Gaussian and focused kernels, in that order."""

    def fit_blend(objective: Any, outputs: torch.Tensor, *args: Any) -> blending.Blend:
        kept = torch.tensor([part not in parts for part in range(len(outputs))])
        blend = blending.fit_blend(objective, outputs * kept[:, None, None], *args)
        return blend._replace(weights=blend.weights * kept)

    return patch.object(kernel_leaving_one_out, "fit_blend", fit_blend)


def without_path(name: str) -> Any:
    return patch.object(PATHS[name], "seconds", lambda *_: None)


def without_statistics() -> Any:
    forward = default_network.DefaultNetwork.forward

    def blind(network: Any, batch: Any) -> torch.Tensor:
        return forward(network, replace(batch, statistics=0 * batch.statistics))

    return patch.object(default_network.DefaultNetwork, "forward", blind)


@contextmanager
def without_repeat_counts() -> Iterator[None]:
    def ones(keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.ones(len(keys))

    with (
        patch("sksets._encoding.kinds.repeats.count_repeats", ones),
        patch("sksets._encoding.kinds.categories.count_repeats", ones),
    ):
        yield


PATCHES: dict[str, Callable[[], Any]] = {
    "kernel path": partial(without_path, "kernel"),
    "linear map": partial(without_kernels, 0),
    "laplace kernel": partial(without_kernels, 1),
    "gaussian kernel": partial(without_kernels, 2),
    "focused kernel": partial(without_kernels, 3),
    "small kernels": partial(without_kernels, 0, 2, 3),
    "rare-element path": partial(without_path, "rare"),
    "muon": lambda: patch("sksets._training.net.parameter_groups", lambda m: m.parameters()),
    "statistics in the network": without_statistics,
    "level scales": lambda: patch.object(table_fit, "fit_level_scales", lambda *_: []),
    "ranks": lambda: patch.object(scaling, "_is_skewed", lambda *_: False),
    "repeat counts": without_repeat_counts,
    "best epoch": lambda: patch.object(trainer.BestEpoch, "on_epoch_end", lambda *_, **__: None),
}
PARAMETERS: dict[str, dict[str, Any]] = {
    "attention blocks": {"num_blocks": 0},
    "ensemble": {"n_estimators": 1},
}


# These parts play no role in training the networks, so one training serves them all.
BESIDE_THE_NETWORKS = {"", "linear map", "rare-element path"} | {
    p for p in PATCHES if "kernel" in p
}


def training_once(path: Path) -> Any:
    train = trainer.Trainer.train

    def remembered(self: Any, *given: Any) -> None:
        if path.exists():
            self.net.module_.load_state_dict(torch.load(path))
            return
        train(self, *given)
        with replacing(path) as file:
            torch.save(self.net.module_.state_dict(), file)

    return patch.object(trainer.Trainer, "train", remembered)


def fit_without(
    folder: Path, part: str, task: Task, split: Split, seed: int
) -> Callable[[], np.ndarray]:
    path = folder / f"{task.name}-{split.fold}-{seed}"
    shared = training_once(path) if part in BESIDE_THE_NETWORKS else nullcontext()
    with shared, PATCHES.get(part, nullcontext)():
        predict = fit_sksets(task, split, seed, **PARAMETERS.get(part, {}))
        predicted = predict()
    return wraps(predict)(lambda: predicted)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fit = partial(fit_without, Path(folder))
        parts = {f"without {part}": partial(fit, part) for part in PATCHES | PARAMETERS}
        results = run({"sksets": partial(fit, "")} | parts, __doc__, "ablations")
    whole = results[results["model"] == "sksets"]
    paired = results[results["model"].isin(parts)].merge(whole, on=["task", "fold", "seed"])
    paired = paired.assign(model=paired["model_x"], change=paired["score_x"] - paired["score_y"])
    changes = table(paired, "change")
    changes.loc["mean"] = changes.mean()
    print(changes.to_string(float_format="{:+.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
