"""A fitted model, and running it over any number of sets, in bounded memory."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._attention import mixed_precision
from sksets._data import Reference, Schema, Store
from sksets._encoding import Encoding
from sksets._model import (
    Objective,
    SetBatch,
    cpu_workers,
    keep_freed_memory,
)
from sksets._predicting import Noise
from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.model import SetModel
from sksets._runtime.sources import ResidentSource, item_counter

_MAX_SETS_PER_BATCH = 2048  # however small they are, as each has its statistics
_MAX_WORKERS = 8  # each holds a batch
_MIN_BUCKETS = 2  # per batch, to repay its overhead


@dataclass(eq=False)
class FittedModel:
    """All that predicting needs. Several threads may predict: it changes nothing but its cache."""

    schema: Schema
    encoding: Encoding
    module: SetModel
    objective: Objective
    # How it was trained, for users to read and for training to continue.
    recipe: dict[str, Any]
    seed: int
    history: list[Any]
    path_weights: dict[str, float] = field(default_factory=dict)
    size_range: list[int] | None = None  # the least and the most elements of a training set
    noise: Noise | None = None  # of a calibrated regressor
    reference: Reference | None = None  # what explanations compare a set with
    _converted: tuple[Any, SetModel] | None = field(default=None, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.module.network_weight.device

    def outputs(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        """(n_sets, n_outputs), in float64."""
        return self._per_set(sets, device, precision, SetModel.predict)

    def outputs_and_spreads(
        self, sets: Store, device: torch.device, precision: str
    ) -> tuple[Tensor, ...]:
        """The outputs, and how far off each tends to be, relative to the other sets."""

        def both(module: SetModel, batch: SetBatch) -> Tensor:
            assert self.noise is not None
            outputs = module.predict(batch).cpu()
            spreads = self.noise.spreads(batch.statistics.cpu().numpy(), outputs.numpy())
            return torch.cat([outputs, torch.from_numpy(spreads)], 1)

        return self._per_set(sets, device, precision, both).chunk(2, 1)

    def embeddings(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        return self._per_set(sets, device, precision, SetModel.embed)

    def pooling_weights(
        self, sets: Store, device: torch.device, precision: str
    ) -> list[np.ndarray]:
        """A weight per element of each set, table after table. Rows that are not read get zero."""
        found = self._per_element(sets, device, precision, SetModel.pooling_weights)
        return [values / (values.sum() or 1) for values in found]  # null rows took a share too

    def element_effects(
        self, sets: Store, device: torch.device, precision: str
    ) -> list[np.ndarray]:
        """For each set, (size, n_outputs) effects through the paths that credit elements."""
        return self._per_element(sets, device, precision, SetModel.element_effects)

    def _per_element(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Tensor]
    ) -> list[np.ndarray]:
        def by_table(module: SetModel, batch: SetBatch) -> list[list[np.ndarray]]:
            found = []
            for chunks in batch.buckets:
                edges = np.sum([chunk.widths for chunk in chunks], axis=0).cumsum()[:-1]
                found += [
                    np.split(row, edges) for row in method(module, chunks).double().cpu().numpy()
                ]
            return found

        padded: dict[int, list[np.ndarray]] = {}
        for rows, parts in self._run(sets, device, precision, by_table):
            padded.update(zip(rows.tolist(), parts, strict=True))
        results: list[np.ndarray] = []
        for batch in sets.batches(self.encoding.batch_size):
            pairs = zip(self.encoding.places(batch), self.encoding.sizes(batch), strict=True)
            places = [np.split(flat, sizes.cumsum()[:-1]) for flat, sizes in pairs]
            for row, read in enumerate(zip(*places, strict=True)):
                tables = []
                for table, where, found in zip(
                    batch.tables, read, padded[len(results)], strict=True
                ):
                    tables.append(np.zeros((table.sizes[row], *found.shape[1:])))
                    tables[-1][where] = found[: len(where)]
                results.append(np.concatenate(tables))
        return results

    def _per_set(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Tensor]
    ) -> Tensor:
        values = np.empty(0)
        # One array, as results kept per batch would pin the freed memory between them.
        for rows, part in self._run(sets, device, precision, method):
            found = part.cpu().numpy()
            if not len(values):
                is_wide = precision == "auto" and not sets.is_single_precision
                values = np.empty((len(sets), found.shape[1]), float if is_wide else found.dtype)
            values[rows] = found
        return self._finite(values, "set")

    def _finite(self, values: np.ndarray, noun: str) -> Tensor:
        if not np.isfinite(values).all():
            raise ValueError(
                f"The model's output for {noun} {np.isfinite(values).all(1).argmin()} is not "
                "finite, so its weights are too large or damaged. Fit it again with a lower lr."
            )
        return torch.from_numpy(values)

    def _takes_double(self, sets: Store, device: torch.device, precision: str) -> bool:
        """Most GPUs are slow in float64, but scikit-learn's conventions for flat tables need it."""
        is_double = not sets.is_single_precision
        return precision == "auto" and is_double and (device.type == "cpu" or sets.flat)

    def _run(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Any]
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield the positions of some sets, and the method's result for them."""
        sizes = self.encoding.sizes(sets).sum(0)
        check_full_attention(self.module.spec.block, self.module.spec.num_blocks, sizes)
        double = self._takes_double(sets, device, precision)
        module = self._module_for(device, double)
        bfloat16 = precision == "bfloat16"
        limits = Limits.choose(module.spec, device, bfloat16)
        keep_freed_memory()
        # Sets of one size waste no padding, but histories of one key share the work on their rows.
        order = (sizes if sets.cutoffs is None else sets.tables[0].starts).argsort(kind="stable")
        ordered = sets.take(order) if len(sets) > 1 else sets

        def run(batch: Store) -> tuple[np.ndarray, Any]:
            encoded = self.encoding.encode(batch, np.float64 if double else np.float32)
            read, count_items = self.encoding.sizes(batch), item_counter(batch, self.encoding)
            source = ResidentSource(encoded, read, limits, device, False, count_items)
            rows = source.sizes.argsort(kind="stable")
            with torch.no_grad(), mixed_precision(device, bfloat16):
                return rows, method(module, source.batch(rows))

        size = self.encoding.batch_size
        if device.type == "cpu":  # enough batches to share out, whatever the number of threads
            size = min(
                size, max(_MIN_BUCKETS * limits.bucket, int(sets.sizes.sum()) // _MAX_WORKERS)
            )
        batches, done = list(ordered.batches(size, _MAX_SETS_PER_BATCH)), 0
        with cpu_workers(device, min(len(batches), _MAX_WORKERS)) as workers:
            calls = (partial(run, batch) for batch in batches)
            for rows, result in workers.run(calls) if workers else (call() for call in calls):
                yield order[rows + done], result
                done += len(rows)

    def _module_for(self, device: torch.device, double: bool) -> SetModel:
        if not double and self.device == device:
            return self.module
        # Tensors count their changes, so the copy is renewed if anyone alters the weights. Fused
        # optimizers escape that count, so a model in training is never asked twice.
        tensors = (*self.module.parameters(), *self.module.buffers())
        key = (device, double, [(id(tensor), tensor._version) for tensor in tensors])  # noqa: SLF001
        converted = self._converted
        if converted is None or converted[0] != key:
            module = copy.deepcopy(self.module).to(device)
            converted = self._converted = (key, module.double() if double else module)
        return converted[1]
