"""One call of fit or partial_fit, once the net exists: split, fit each path, calibrate."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sksets._data import remove_partials
from sksets._model import Objective, PoolingNetwork, cpu_workers, keep_freed_memory
from sksets._runtime import Limits, make_source
from sksets._training import time_limit
from sksets._training.averaging import WeightAverage
from sksets._training.batches import SetDataset
from sksets._training.calibration import MIN_SETS_TO_BLEND, UNCALIBRATED, Calibration, calibrate
from sksets._training.checkpoints import Checkpoint
from sksets._training.costs import network_seconds
from sksets._training.distributed import ProcessGroup
from sksets._training.examples import Examples
from sksets._training.net import Run, SetNet
from sksets._training.optimizer import adam_betas
from sksets._training.other_paths import OtherPaths, fit_other_paths
from sksets._training.progress import Progress
from sksets._training.recipe import Recipe
from sksets._training.sizes import with_true_sizes
from sksets._training.splits import choose_held_out, dataset_of
from sksets._training.stopping import BestEpoch, copied_weights
from sksets._training.time_limit import TimeLimit

_BUCKETS_AT_ONCE = 4  # a step seldom has more


@dataclass
class Trainer:
    """Use its steps in order, inside ``with trainer.running():``."""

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
        """If a step fails, the net goes back to what it was."""
        net, bfloat16 = self.net, self.recipe.precision == "bfloat16"
        keep_freed_memory()
        graphs = self.recipe.compile and net.model_.device.type == "cuda"
        limits = Limits.choose(net.module_.spec, net.model_.device, bfloat16)
        sharing = cpu_workers(net.model_.device, 1 if self.recipe.compile else _BUCKETS_AT_ONCE)
        with (
            _undone_on_failure(net),
            _compiled(net, self.recipe.compile, graphs),
            sharing as workers,
        ):
            net.module_.set_blend(1.0)
            self.processes.share_weights(net.module_)
            net.run_ = Run(
                limits._replace(few_shapes=True) if graphs else limits,
                seed=net.model_.seed,
                first_epoch=len(net.history),
                scheduled=not self.incremental,
                max_set_size=self.recipe.max_set_size,
                bfloat16=bfloat16,
                cuda_graphs=graphs,
                workers=workers,
                processes=self.processes,
            )
            yield
        if self.checkpoint is not None and self.processes.rank == 0:
            self.checkpoint.unlink(missing_ok=True)
            remove_partials(self.checkpoint)

    def split(self, examples: Examples, validation: Examples | None) -> SetDataset:
        """The training dataset, which carries the validation dataset if there is one."""
        model, members, rescale = self.net.model_, self.recipe.n_estimators, not self.incremental
        limits = self.net.current_run().limits
        source = make_source(examples.sets, with_true_sizes(model.encoding), limits, model.device)
        held_out = np.zeros((members, len(examples.y)), dtype=bool)
        watched = any(map(_watches_validation, self.callbacks))
        if validation is None and (self.recipe.early_stopping or watched) and not self.incremental:
            fraction = self.recipe.validation_fraction
            held_out = choose_held_out(examples, members, fraction, model.seed)
        training = dataset_of(source, examples, ~held_out, rescale)
        if validation is not None:
            source = make_source(
                validation.sets, with_true_sizes(model.encoding), limits, model.device
            )
            everything = np.ones((members, len(validation.y)), dtype=bool)
            # As among the training sets, any leading slice must serve as a sample.
            order = np.random.default_rng(0).permutation(len(validation.y))
            training.validation = dataset_of(source, validation, everything, rescale).subset(order)
        elif held_out.any():
            training.validation = dataset_of(source, examples, held_out, rescale)
        elif watched:
            raise ValueError(
                "A callback monitors the validation loss, but no sets can be held out here. Use "
                "fit with X_val, or let the callback monitor the training loss."
            )
        if training.validation is not None:
            # A forward pass takes a third of a training step, on the members that hold a set out.
            seconds = network_seconds(training.validation.sizes, self.recipe.dim_hidden) / 3
            seconds *= (training.validation.weights > 0).sum(0)
            kept = self.limit.affordable(seconds, time_limit.VALIDATION)
            training.validation = training.validation.subset(np.arange(kept))
        return training

    def fit_other_paths(self, dataset: SetDataset, examples: Examples) -> OtherPaths | None:
        """They come first, as they cannot be cut short. None if there is to be no calibration."""
        # An encoder's outputs only serve its training, so they need no calibration.
        if not self._selects(dataset) or self.net.module_.readout is not None:
            return None
        if len(dataset.validation or ()) < MIN_SETS_TO_BLEND:
            return None
        model = self.net.model_
        return fit_other_paths(model, self._cpu_objective(), dataset.source, examples, self.limit)

    def train(self, dataset: SetDataset) -> None:
        net, recipe, first_epoch = self.net, self.recipe, len(self.net.history)
        best = BestEpoch(self.has_auto_epochs) if self._selects(dataset) else None
        if best is not None:
            net.current_run().average = WeightAverage(list(net.module_.parameters()))
        verbose = self.verbose if self.processes.rank == 0 else 0
        progress = Progress(first_epoch) if verbose == 1 else None
        saver = None if self.checkpoint is None else Checkpoint(self.checkpoint, best)
        own = {"best_epoch": best, "progress": progress, "resume": saver}
        net.callbacks = [(name, c) for name, c in own.items() if c is not None]
        net.callbacks += [_private_copy(callback) for callback in self.callbacks]
        net.lr, net.batch_size, net.verbose = recipe.lr, recipe.batch_size, int(verbose > 1)
        net.max_epochs = 1 if self.incremental else recipe.max_epochs
        was_scheduled = net.has_scheduler()
        net.initialize_callbacks()
        n_steps = recipe.max_epochs * math.ceil(len(dataset) / recipe.batch_size)
        betas = adam_betas(math.inf if self.incremental else n_steps)
        for group in net.optimizer_.param_groups:
            group.update(initial_lr=recipe.lr, weight_decay=recipe.weight_decay, betas=betas)
            if not was_scheduled:  # a scheduler carries on from the rate that it left
                group["lr"] = recipe.lr
        if saver is not None:
            saver.resume(net)
        net.current_run().clock = self.limit.start_training()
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

    def calibrate(
        self, paths: OtherPaths | None, dataset: SetDataset, examples: Examples
    ) -> Calibration:
        if paths is None:
            return UNCALIBRATED
        found = calibrate(self.net, self._cpu_objective(), paths, dataset, examples)
        found = self.processes.broadcast(found)
        self.net.module_.set_blend(found.network_weight, found.kernel, found.rare)
        return found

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


@contextmanager
def _undone_on_failure(net: SetNet) -> Iterator[None]:
    weights, history, n_epochs = copied_weights(net), net.history, len(net.history)
    try:
        yield
    except BaseException:
        net.module_.load_state_dict(weights)
        del history[n_epochs:]
        net.history = history
        net.optimizer_.state.clear()
        raise
    finally:
        net.run_ = None


@contextmanager
def _compiled(net: SetNet, enabled: bool, cuda_graphs: bool) -> Iterator[None]:
    """Compile the work on elements for this run only, which leaves the module as it was."""
    networks = [m for m in net.module_.modules() if enabled and isinstance(m, PoolingNetwork)]
    mode = "reduce-overhead" if cuda_graphs else None
    for network in networks:
        vars(network)["pool_whole"] = torch.compile(network.pool_whole, dynamic=True, mode=mode)
    try:
        yield
    finally:
        for network in networks:
            del vars(network)["pool_whole"]
