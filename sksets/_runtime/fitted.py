"""A fitted model, and running it over any number of sets, in bounded memory."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._attention import mixed_precision
from sksets._data import Reference, Schema, Store, expand, starts_of
from sksets._encoding import Encoding, add_up
from sksets._model import Objective, SetBatch
from sksets._predicting import Noise
from sksets._progress import counted
from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.model import SetModel
from sksets._runtime.sources import ResidentSource
from sksets._runtime.workers import MAX_WORKERS, share_out
from sksets._tasks import Task

_MIN_BUCKETS = 2  # per batch, to repay its overhead


@dataclass(eq=False)
class FittedModel:
    """All that predicting needs. Several threads may predict: it changes nothing but its cache."""

    schema: Schema
    task: Task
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
    fixed_params: dict[str, str] = field(default_factory=dict)  # which later training cannot change
    tally: np.ndarray | None = None  # tells later training whether its sets are new
    _converted: tuple[Any, SetModel] | None = field(default=None, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.module.network_weight.device

    def outputs(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        """In float64, with a row per set, or per element set after set."""
        return self._per_output(sets, device, precision, SetModel.predict)

    def results(self, sets: Store, device: torch.device, precision: str) -> np.ndarray:
        """What the task makes its predictions from: logits, values, risks or embeddings."""
        if self.module.readout is not None:
            return self._per_output(sets, device, precision, SetModel.embed).numpy()
        return add_up(
            lambda own: self.results_of(self.outputs(own, device, precision)), sets, self.encoding
        )

    def results_of(self, outputs: Tensor) -> np.ndarray:
        return self.objective.results(outputs).numpy()

    def results_and_spreads(
        self, sets: Store, device: torch.device, precision: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """A regressor's values, and how far off each tends to be, both in the target's units."""

        def both(module: SetModel, batch: SetBatch) -> Tensor:
            assert self.noise is not None
            outputs = module.predict(batch).cpu()
            spreads = self.noise.spreads(batch.statistics.cpu().numpy(), outputs.numpy())
            return torch.cat([outputs, torch.from_numpy(spreads)], 1)

        def stacked(own: Store) -> np.ndarray:
            outputs, spreads = self._per_output(own, device, precision, both).chunk(2, 1)
            scale = self.objective.get_buffer("scale").cpu()
            return np.stack([self.results_of(outputs), (spreads * scale).numpy()], 1)

        found = add_up(stacked, sets, self.encoding)
        return found[:, 0], found[:, 1]

    def pooling_weights(
        self, sets: Store, device: torch.device, precision: str
    ) -> list[np.ndarray]:
        """A weight per element of each set, table after table. Rows that are not read get zero."""
        found = self._per_element(
            sets, device, precision, lambda module, chunks: module.network.pooling_weights(chunks)
        )
        return [values / (values.sum() or 1) for values in found]  # null rows took a share too

    def element_effects(
        self, sets: Store, device: torch.device, precision: str
    ) -> list[np.ndarray]:
        """For each set, (size, n_outputs) effects through the paths that credit elements."""
        return self._per_element(sets, device, precision, SetModel.element_effects)

    def _per_element(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Tensor]
    ) -> list[np.ndarray]:
        """The method's values for each set's elements, in their stored order.

        The method gives a row per set of a padded bucket, in the order that the networks read. That
        row is cut by table, and each value then goes to the place that its element came from.
        """

        def by_table(module: SetModel, batch: SetBatch) -> list[list[np.ndarray]]:
            found = []
            for chunks in batch.buckets:
                edges = np.sum([chunk.widths for chunk in chunks], axis=0).cumsum()[:-1]
                found += [
                    np.split(row, edges) for row in method(module, chunks).double().cpu().numpy()
                ]
            return found

        padded: dict[int, list[np.ndarray]] = {}
        for rows, parts in self._run(sets, device, precision, by_table, with_rows=True):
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

    def _per_output(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Tensor]
    ) -> Tensor:
        n_rows = self.encoding.output_counts(sets).sum()
        values = np.empty((0, self.module.spec.n_outputs))
        # One array, as results kept per batch would pin the freed memory between them.
        for rows, part in self._run(sets, device, precision, method, self.module.reads_rows):
            found = part.cpu().numpy()
            if not len(values):
                dtype = np.promote_types(found.dtype, sets.dtype_at(precision))
                values = np.empty((n_rows, found.shape[1]), dtype)
            values[rows] = found
        if not np.isfinite(values).all():
            noun = "element" if self.module.spec.per_element else "set"
            raise ValueError(
                f"The model's output for {noun} {np.isfinite(values).all(1).argmin()} is not "
                "finite, so its weights are too large or damaged. Fit it again with a lower lr."
            )
        return torch.from_numpy(values)

    def _run(
        self,
        sets: Store,
        device: torch.device,
        precision: str,
        method: Callable[..., Any],
        with_rows: bool,
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """For each batch, its rows of the outputs, and the method's result for them."""
        encoding, spec = self.encoding, self.module.spec
        if with_rows and not spec.n_coordinates:  # with which a large set is read in tiles
            check_full_attention(spec.block, spec.num_blocks, encoding.sizes(sets).sum(0))
        # Most GPUs are slow in float64, but scikit-learn's conventions for flat tables need it.
        dtype = sets.dtype_at(precision) if device.type == "cpu" or sets.flat else np.float32
        module = self._module_for(device, double=dtype is np.float64)
        limits = Limits.choose(spec, device, precision == "bfloat16")
        counts = encoding.output_counts(sets)
        starts = starts_of(counts)

        def run(positions: np.ndarray) -> list[tuple[np.ndarray, Any]]:
            batch = sets.take(positions) if len(sets) > 1 else sets
            if encoding.geometry:  # in double precision, so that a turn changes nothing
                batch = encoding.locate(batch.compact(), np.float64)
            pieces, encoded = (
                encoding.pieces(batch, dtype),
                encoding.encode(batch, dtype, with_rows),
            )
            source = ResidentSource(batch, encoding, pieces, limits, device, encoded)
            rows = expand(starts[positions], counts[positions])
            with torch.no_grad(), mixed_precision(device, precision == "bfloat16"):
                return [
                    (rows[pieces.outputs(own)], method(module, padded))
                    for own, padded in source.read_whole(np.arange(len(pieces.sets)))
                ]

        # A CPU gets enough batches to share out, whatever the number of threads.
        max_read = max(_MIN_BUCKETS * limits.bucket, encoding.sizes(sets).sum() // MAX_WORKERS)
        is_cut = with_rows and device.type == "cpu"
        batches = encoding.batches(sets, max_read if is_cut else None, with_rows)
        # In a model of elements, an empty set has no output.
        batches = [own[counts[own] > 0] for own in batches if counts[own].any()]
        return chain.from_iterable(counted(share_out(run, batches, device), len(batches)))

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
