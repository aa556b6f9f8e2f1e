"""Building a net, and training it on examples."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skorch.history import History

from sksets._training.batches import SetDataset
from sksets._training.blending import Blend, fit_blend
from sksets._training.checkpoints import Checkpoint
from sksets._training.distributed import Team
from sksets._training.examples import Examples, hold_out
from sksets._training.kernel_fit import fit_kernel_path, rescaled
from sksets._training.layout import Limits
from sksets._training.net import Run, SetNet
from sksets._training.objectives import Objective
from sksets._training.optimizer import MuonAdamW
from sksets._training.progress import Progress
from sksets._training.recipe import Recipe
from sksets._training.sources import make_source
from sksets._training.stopping import BestEpoch, copied_weights
from sksets.nn._kernel_path import KernelPath
from sksets.nn._model import SetModel
from sksets.nn._network import PoolingNetwork
from sksets.nn._spec import NetworkSpec
from sksets.preprocessing._encoding import Encoding
from sksets.preprocessing._fit_encoding import summary_sample_size

_MIN_SETS_TO_BLEND = 8


def network_spec(
    recipe: Recipe, encoding: Encoding, sizes: np.ndarray, n_outputs: int, n_components: int | None
) -> NetworkSpec:
    names = {field.name for field in fields(NetworkSpec)}
    # One huge set should not decide what is typical.
    typical = np.minimum(sizes, 4 * np.quantile(sizes, 0.9)).astype(float)
    return NetworkSpec(
        **{name: value for name, value in vars(recipe).items() if name in names},
        n_numbers=encoding.n_numbers,
        n_levels=[len(vocabulary) for vocabulary in encoding.vocabularies],
        n_set_numbers=encoding.set_scaler.width,
        n_set_levels=[len(vocabulary) for vocabulary in encoding.set_vocabularies],
        n_statistics=encoding.n_statistics,
        n_outputs=n_outputs,
        typical_size=max(1.0, float(np.sqrt(np.mean(typical**2)))),
        n_components=n_components,
    )


def build_net(
    spec: NetworkSpec,
    objective: Objective,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    history: list[Any] | None = None,
) -> SetNet:
    net = SetNet(
        SetModel,
        criterion=objective,
        optimizer=MuonAdamW,
        lr=recipe.lr,
        max_epochs=recipe.max_epochs,
        batch_size=recipe.batch_size,
        train_split=None,
        verbose=0,
        device=str(device),
        module__spec=spec,
        module__seed=seed,
        optimizer__weight_decay=recipe.weight_decay,
    ).initialize()
    net.history = History(history or [])
    net.module_.eval()
    return net


@dataclass
class Trainer:
    """One call of fit, or of partial_fit if `incremental`."""

    net: SetNet
    encoding: Encoding
    recipe: Recipe
    seed: int
    team: Team
    callbacks: list[Any]
    verbose: int
    checkpoint: Path | None
    incremental: bool

    def train(self, examples: Examples, validation: Examples | None) -> None:
        net, recipe = self.net, self.recipe
        bfloat16 = recipe.precision == "bfloat16"
        limits = Limits.of(net.module_.spec, torch.device(net.device), bfloat16)
        dataset = self._datasets(examples, validation, limits)
        selects = recipe.early_stopping and dataset.validation is not None and not self.incremental
        with _undone_on_failure(net), _compiled(net, recipe.compile):
            net.module_.set_blend(1.0)
            net.run_ = Run(
                self.team.share(net.module_),
                limits,
                seed=self.seed,
                first_epoch=len(net.history),
                scheduled=not self.incremental,
                max_set_size=recipe.max_set_size,
                bfloat16=bfloat16,
                team=self.team,
            )
            self._run_epochs(dataset, BestEpoch() if selects else None)
            if selects and net.module_.readout is None:
                self._blend(dataset, examples)
        if self.checkpoint is not None and self.team.rank == 0:
            self.checkpoint.unlink(missing_ok=True)

    def _datasets(
        self, examples: Examples, validation: Examples | None, limits: Limits
    ) -> SetDataset:
        """The training dataset, which carries the validation dataset if there is one."""
        device, members = torch.device(self.net.device), self.recipe.n_estimators

        def dataset(source: Any, chosen: Examples, mask: np.ndarray) -> SetDataset:
            rows = np.flatnonzero(mask.any(0))
            weights = mask[:, rows] * chosen.weights[rows]
            unit = 1 if self.incremental else weights.mean()
            return SetDataset(source, rows, chosen.y[rows], weights / unit)

        source = make_source(examples.sets, self.encoding, limits, device)
        held_out = np.zeros((members, len(examples.y)), dtype=bool)
        watched = any(map(_watches_validation, self.callbacks))
        if validation is None and (self.recipe.early_stopping or watched) and not self.incremental:
            rng = np.random.default_rng(self.seed)
            held_out = hold_out(examples.y, members, self.recipe.validation_fraction, rng)
        training = dataset(source, examples, ~held_out)
        if validation is not None:
            source = make_source(validation.sets, self.encoding, limits, device)
            everything = np.ones((members, len(validation.y)), dtype=bool)
            training.validation = dataset(source, validation, everything)
        elif held_out.any():
            training.validation = dataset(source, examples, held_out)
        elif watched:
            raise ValueError(
                "A callback monitors the validation loss, but no sets can be held out here. Use "
                "fit with X_val, or let the callback monitor the training loss."
            )
        return training

    def _run_epochs(self, dataset: SetDataset, best: BestEpoch | None) -> None:
        net, recipe, first_epoch = self.net, self.recipe, len(self.net.history)
        speaks = self.verbose if self.team.rank == 0 else 0
        progress = Progress(first_epoch) if speaks == 1 else None
        saver = None if self.checkpoint is None else Checkpoint(self.checkpoint, best)
        own = {"best_epoch": best, "progress": progress, "resume": saver}
        net.callbacks = [(name, c) for name, c in own.items() if c is not None]
        net.callbacks += [_private_copy(callback) for callback in self.callbacks]
        net.lr, net.batch_size, net.verbose = recipe.lr, recipe.batch_size, int(speaks > 1)
        net.max_epochs = 1 if self.incremental else recipe.max_epochs
        was_scheduled = net.has_scheduler()
        net.initialize_callbacks()
        for group in net.optimizer_.param_groups:
            group.update(initial_lr=recipe.lr, weight_decay=recipe.weight_decay)
            if not was_scheduled:  # a scheduler carries on from the rate that it left
                group["lr"] = recipe.lr
        if saver is not None:
            saver.resume(net)
        try:
            net.partial_fit(dataset, epochs=net.max_epochs - len(net.history) + first_epoch)
        finally:
            if progress is not None:
                progress.close()
        net.optimizer_.zero_grad()
        if not all(parameter.isfinite().all() for parameter in net.module_.parameters()):
            raise ValueError(
                f"The weights became NaN or infinite: training diverged. Lower lr (now {net.lr:g})."
            )

    def _blend(self, dataset: SetDataset, examples: Examples) -> None:
        """Calibrate the networks, and weigh them against the kernel path, on the held-out sets."""
        net, validation = self.net, dataset.validation
        if validation is None or len(validation) < _MIN_SETS_TO_BLEND:
            return
        objective, spec = copy.deepcopy(net.criterion_).cpu(), net.module_.spec
        n_rows = summary_sample_size(spec.n_statistics)
        sample = np.arange(min(n_rows, len(examples.y)))
        is_internal = validation.source is dataset.source
        judges = np.flatnonzero(validation.rows < n_rows)
        judged = SetDataset(
            validation.source,
            validation.rows[judges],
            validation.y[judges],
            validation.weights[:, judges],
        )
        parts = [next(net.forward_iter(judged)).double()]
        path = KernelPath(spec.n_statistics, spec.n_outputs)
        if spec.n_statistics:
            y, weights = (torch.tensor(values[sample]) for values in (examples.y, examples.weights))
            path, left_out = fit_kernel_path(
                objective, dataset.source.statistics(sample), y, weights
            )
            rows = judged.rows
            parts.append(left_out[rows] if is_internal else path(judged.source.statistics(rows)))
        weights = torch.tensor(judged.weights.max(0), dtype=torch.float64)
        blend = fit_blend(
            objective, torch.stack(parts), torch.tensor(judged.y), weights, trust_last=True
        )
        path = rescaled(path, Blend(blend.weights[-1:], blend.shift))
        net.module_.set_blend(*self.team.from_first((float(blend.weights[0]), path)))


def _watches_validation(callback: Any) -> bool:
    callback = callback[1] if isinstance(callback, tuple | list) else callback
    return str(getattr(callback, "monitor", "")).startswith("valid_")


def _private_copy(callback: Any) -> Any:
    """skorch keeps its state on a callback, and the user's must stay as it was."""
    if isinstance(callback, tuple | list):
        return callback[0], _private_copy(callback[1])
    return copy.copy(callback)


@contextmanager
def _undone_on_failure(net: SetNet) -> Iterator[None]:
    weights, history = copied_weights(net), History(net.history)
    try:
        yield
    except BaseException:
        net.module_.load_state_dict(weights)
        net.history = history
        net.optimizer_.state.clear()
        raise
    finally:
        net.run_ = None


@contextmanager
def _compiled(net: SetNet, enabled: bool) -> Iterator[None]:
    """Compile the work on elements for this run only, which leaves the module as it was."""
    networks = [m for m in net.module_.modules() if enabled and isinstance(m, PoolingNetwork)]
    for network in networks:
        vars(network)["pool_whole"] = torch.compile(network.pool_whole, dynamic=True)
    try:
        yield
    finally:
        for network in networks:
            del vars(network)["pool_whole"]
