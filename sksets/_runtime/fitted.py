"""A fitted model, and running it over any number of sets, in bounded memory."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._attention import mixed_precision
from sksets._data import Schema, Store
from sksets._encoding import Encoding
from sksets._model import Objective, SetBatch, SetModel, keep_freed_memory
from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.sources import ResidentSource

_MAX_SETS_PER_BATCH = 2048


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
    _converted: tuple[Any, SetModel] | None = field(default=None, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.module.network_weight.device

    def outputs(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        """(n_sets, n_outputs), in float64."""
        return self._per_set(sets, device, precision, SetModel.predict)

    def embeddings(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        return self._per_set(sets, device, precision, SetModel.embed)

    def pooling_weights(self, sets: Store, device: torch.device, precision: str) -> list[Tensor]:
        def weights(module: SetModel, batch: SetBatch) -> list[Tensor]:
            return [row for g in batch.buckets for row in module.network.pooling_weights(g).cpu()]

        found: dict[int, Tensor] = {}
        for rows, padded in self._run(sets, device, precision, weights):
            found.update(zip(rows.tolist(), padded, strict=True))
        return [found[row][:size].double() for row, size in enumerate(sets.sizes.tolist())]

    def _per_set(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Tensor]
    ) -> Tensor:
        values = np.empty(0)
        # One array, as results kept per batch would pin the freed memory between them.
        for rows, part in self._run(sets, device, precision, method):
            found = part.cpu().numpy()
            if not len(values):
                values = np.empty((len(sets), found.shape[1]), found.dtype)
            values[rows] = found
        if not np.isfinite(values).all():
            raise ValueError(
                f"The model's output for set {np.isfinite(values).all(1).argmin()} is not finite, "
                "so its weights are too large or damaged. Fit it again with a lower lr."
            )
        return torch.from_numpy(values)

    def _run(
        self, sets: Store, device: torch.device, precision: str, method: Callable[..., Any]
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield the positions of some sets, and the method's result for them."""
        check_full_attention(self.module.spec.block, self.module.spec.num_blocks, sets.sizes)
        double = precision == "auto" and not sets.is_single_precision
        module = self._module_for(device, double)
        bfloat16 = precision == "bfloat16"
        limits = Limits.choose(module.spec, device, bfloat16)
        keep_freed_memory()
        order, done = sets.sizes.argsort(kind="stable"), 0
        for batch in (sets.take(order) if len(sets) > 1 else sets).batches(
            self.encoding.batch_size
        ):
            encoded = self.encoding.encode(batch, np.float64 if double else np.float32)
            source = ResidentSource(encoded, batch.sizes, limits, device, move=False)
            for start in range(0, len(batch), _MAX_SETS_PER_BATCH):
                rows = np.arange(start, min(start + _MAX_SETS_PER_BATCH, len(batch)))
                with torch.no_grad(), mixed_precision(device, bfloat16):
                    result = method(module, source.batch(rows))
                yield order[rows + done], result
            done += len(batch)

    def _module_for(self, device: torch.device, double: bool) -> SetModel:
        if not double and self.device == device:
            return self.module
        # Tensors count their changes, so the copy is renewed if anyone alters the weights.
        tensors = (*self.module.parameters(), *self.module.buffers())
        key = (device, double, [(id(tensor), tensor._version) for tensor in tensors])  # noqa: SLF001
        converted = self._converted
        if converted is None or converted[0] != key:
            module = copy.deepcopy(self.module).to(device)
            converted = self._converted = (key, module.double() if double else module)
        return converted[1]
