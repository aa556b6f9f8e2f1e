"""One call of fit or partial_fit, once the net exists: split, fit each path, calibrate."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._data import remove_partials
from sksets._encoding import Pieces
from sksets._model import Objective, PoolingNetwork
from sksets._paths import Stack
from sksets._runtime import Limits, Source, make_source
from sksets._tasks import ChoiceTarget
from sksets._training import time_limit
from sksets._training.averaging import WeightAverage
from sksets._training.batches import SetDataset
from sksets._training.calibration import MIN_OUTPUTS_TO_BLEND, UNCALIBRATED, Calibration, calibrate
from sksets._training.checkpoints import Checkpoint
from sksets._training.costs import network_seconds
from sksets._training.distributed import ProcessGroup
from sksets._training.examples import Examples
from sksets._training.net import Run, SetNet
from sksets._training.optimizer import adam_betas
from sksets._training.path_fit import fit_paths
from sksets._training.progress import Progress
from sksets._training.recipe import Recipe
from sksets._training.splits import choose_held_out, recency_weights
from sksets._training.stopping import BestEpoch
from sksets._training.time_limit import TimeLimit


@dataclass
class Trainer:
    """Use its steps in order, inside ``with trainer.running():``.

    They change the net, and undo nothing if they fail. So the net must not be a published one.
    """

    net: SetNet
    recipe: Recipe
    processes: ProcessGroup
    callbacks: list[Any]
    verbose: int
    checkpoint: Path | None
    incremental: bool  # one epoch at a steady rate, for partial_fit
    limit: TimeLimit
    has_auto_epochs: bool  # whoever names the epochs expects most of them to run

    @contextmanager
    def running(self) -> Iterator[None]:
        net, recipe = self.net, self.recipe
        device = net.model_.device
        bfloat16 = recipe.precision == "bfloat16"
        cuda_graphs = recipe.compile and device.type == "cuda"
        limits = Limits.choose(net.module_.spec, device, bfloat16)
        if cuda_graphs:
            limits = limits._replace(few_shapes=True)
        net.module_.set_blend(1.0, {}, torch.zeros(()))
        self.processes.share_weights(net.module_)
        net.run_ = Run(
            limits,
            seed=net.model_.seed,
            first_epoch=len(net.history),
            scheduled=not self.incremental,
            # A model of elements has cut its large sets up already.
            max_set_size=None if net.module_.spec.per_element else recipe.max_set_size,
            bfloat16=bfloat16,
            compiled_pooling=_compile_pooling(cuda_graphs) if recipe.compile else None,
            cuda_graphs=cuda_graphs,
            processes=self.processes,
        )
        try:
            yield
        finally:
            net.run_ = None

    def split(self, examples: Examples, validation: Examples | None) -> SetDataset:
        """The training dataset, which carries the validation dataset if there is one."""
        members = self.recipe.n_estimators
        rescale = not self.incremental
        source = self._source(examples)
        held_out = np.zeros((members, len(examples.sets)), dtype=bool)
        is_watched = any(map(_watches_validation, self.callbacks))
        wants_validation = self.recipe.early_stopping or is_watched
        if wants_validation and validation is None and not self.incremental:
            fraction = self.recipe.validation_fraction
            held_out = choose_held_out(examples, members, fraction, self.net.model_.seed)

        weighted = examples
        if examples.sets.spans_periods and not self.incremental:
            weighted = examples._replace(weights=recency_weights(examples))
        training = SetDataset.of(source, weighted, ~held_out, rescale)
        if validation is not None:
            everything = np.ones((members, len(validation.sets)), dtype=bool)
            given = SetDataset.of(self._source(validation), validation, everything, rescale)
            # As among the training sets, any leading slice must serve as a sample.
            order = np.random.default_rng(0).permutation(len(given))
            training.validation = self._within_time(given.subset(order))
        elif held_out.any():
            training.validation = self._within_time(
                SetDataset.of(source, examples, held_out, rescale)
            )
        if is_watched and training.validation is None:
            raise ValueError(
                "A callback monitors the validation loss, but no sets can be held out here. Use "
                "fit with X_val, or let the callback monitor the training loss."
            )
        return training

    def fit_paths(self, dataset: SetDataset, examples: Examples) -> Stack | None:
        """They come first, as they cannot be cut short. None if there is to be no calibration."""
        # An encoder's outputs only serve its training, so they need no calibration.
        if not self._selects(dataset) or self.net.module_.readout is not None:
            return None
        if dataset.validation is None or len(dataset.validation.y) < MIN_OUTPUTS_TO_BLEND:
            return None
        model = self.net.model_
        return fit_paths(model, self._cpu_objective(), dataset.source, examples, self.limit)

    def train(self, dataset: SetDataset) -> None:
        net, run = self.net, self.net.current_run()
        best = None
        if self._selects(dataset):
            best = BestEpoch(self.has_auto_epochs)
            run.average = WeightAverage(list(net.module_.parameters()))
        verbose = self.verbose if self.processes.rank == 0 else 0
        progress = Progress(run.first_epoch) if verbose == 1 else None
        saver = None if self.checkpoint is None else Checkpoint(self.checkpoint, best)

        self._set_rates(len(dataset))
        own = {"best_epoch": best, "progress": progress, "resume": saver}
        net.callbacks = [(name, callback) for name, callback in own.items() if callback is not None]
        net.callbacks += [_private_copy(callback) for callback in self.callbacks]
        net.verbose = int(verbose > 1)
        net.initialize_callbacks()
        if saver is not None:
            saver.resume(net)
        resumed_epochs = len(net.history) - run.first_epoch
        run.clock = self.limit.start_training()
        try:
            net.partial_fit(dataset, epochs=net.max_epochs - resumed_epochs)
        finally:
            if progress is not None:
                progress.close()
        net.optimizer_.zero_grad()
        if not all(parameter.isfinite().all() for parameter in net.module_.parameters()):
            raise ValueError(
                f"The weights became NaN or infinite: training diverged. Lower lr (now {net.lr:g})."
            )

    def calibrate(self, stack: Stack | None, dataset: SetDataset) -> Calibration:
        if stack is None:
            return UNCALIBRATED
        found = self.processes.broadcast(calibrate(self.net, self._cpu_objective(), stack, dataset))
        if found.stack is not None:
            self.net.module_.set_blend(found.network_weight, found.stack.paths, found.stack.shift)
        return found

    def discard_checkpoint(self) -> None:
        """Only once nothing else can fail, or the epochs would be lost with the fit."""
        if self.checkpoint is not None and self.processes.rank == 0:
            self.checkpoint.unlink(missing_ok=True)
            remove_partials(self.checkpoint)

    def _source(self, examples: Examples) -> Source:
        model, limits = self.net.model_, self.net.current_run().limits
        encoding = replace(model.encoding, size_range=None)  # training sees the true sizes
        return make_source(examples.sets, encoding, self._pieces(examples), limits, model.device)

    def _pieces(self, examples: Examples) -> Pieces:
        """A large set of elements is cut into tiles, or at random. A choice must stay in one."""
        model, sets = self.net.model_, examples.sets
        is_choice = isinstance(examples.target, ChoiceTarget)
        if not model.module.spec.per_element or (model.module.spec.n_coordinates and not is_choice):
            return model.encoding.pieces(sets, np.float32)
        # A choice needs its chosen element, and the one that opens its set.
        is_needed = np.asarray(examples.target.values.any(1)) if is_choice else None
        limit = self.recipe.max_set_size or sets.sizes.max()
        return Pieces.at_random(sets.sizes, limit, model.seed, is_needed)

    def _within_time(self, validation: SetDataset) -> SetDataset:
        # A forward pass takes a third of a training step, on the members that hold a set out.
        seconds = network_seconds(validation.sizes, self.recipe.dim_hidden) / 3
        seconds *= (validation.weights > 0).sum(0)
        n_sets = self.limit.affordable(seconds, time_limit.VALIDATION)
        return validation.subset(np.arange(n_sets))

    def _set_rates(self, n_sets: int) -> None:
        """Give the net and its optimizer the recipe. The callbacks are still those of before."""
        net, recipe = self.net, self.recipe
        net.lr = recipe.lr
        net.batch_size = recipe.batch_size
        net.max_epochs = 1 if self.incremental else recipe.max_epochs
        n_steps = recipe.max_epochs * math.ceil(n_sets / recipe.batch_size)
        betas = adam_betas(math.inf if self.incremental else n_steps)
        for group in net.optimizer_.param_groups:
            group.update(initial_lr=recipe.lr, weight_decay=recipe.weight_decay, betas=betas)
            if not net.has_scheduler():  # a scheduler carries on from the rate that it left
                group["lr"] = recipe.lr

    def _cpu_objective(self) -> Objective:
        return copy.deepcopy(self.net.criterion_).cpu()

    def _selects(self, dataset: SetDataset) -> bool:
        return self.recipe.early_stopping and dataset.validation is not None


def _watches_validation(callback: Any) -> bool:
    callback = callback[1] if isinstance(callback, tuple | list) else callback
    return str(getattr(callback, "monitor", "")).startswith("valid_")


def _private_copy(callback: Any) -> Any:
    """skorch keeps its state on a callback, and the user's must stay as it was."""
    if isinstance(callback, tuple | list):
        return callback[0], _private_copy(callback[1])
    return copy.copy(callback)


def _compile_pooling(cuda_graphs: bool) -> Callable[..., Tensor]:
    """The work on elements, compiled. The batches carry it, so the module stays as it was."""
    mode = "reduce-overhead" if cuda_graphs else None
    return torch.compile(PoolingNetwork.pool_whole, dynamic=True, mode=mode)
