"""Running a fitted model over any number of sets, in bounded memory."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._data import SetArray, windows
from sksets._training.layout import Limits, check_full_attention
from sksets._training.sources import ResidentSource
from sksets.nn._batch import SetBatch
from sksets.nn._model import SetModel
from sksets.nn._precision import mixed_precision
from sksets.preprocessing._encoding import Encoding

_MAX_SETS_PER_BATCH = 2048


class Predictor:
    """Safe to call from several threads: it changes nothing but its cache."""

    def __init__(self, model: SetModel, encoding: Encoding):
        self.model, self.encoding = model, encoding
        self.converted: tuple[Any, SetModel] | None = None

    def outputs(self, sets: SetArray, device: torch.device, precision: str) -> Tensor:
        """(n_sets, n_outputs), in float64."""
        return self._per_set(sets, device, precision, SetModel.predict)

    def embeddings(self, sets: SetArray, device: torch.device, precision: str) -> Tensor:
        return self._per_set(sets, device, precision, SetModel.embed)

    def pooling_weights(self, sets: SetArray, device: torch.device, precision: str) -> list[Tensor]:
        def weights(model: SetModel, batch: SetBatch) -> list[Tensor]:
            return [row for g in batch.groups for row in model.network.pooling_weights(g).cpu()]

        found: dict[int, Tensor] = {}
        for rows, padded in self._run(sets, device, precision, weights):
            found.update(zip(rows.tolist(), padded, strict=True))
        return [found[row][:size].double() for row, size in enumerate(sets.sizes.tolist())]

    def _per_set(
        self, sets: SetArray, device: torch.device, precision: str, method: Callable[..., Tensor]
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
        self, sets: SetArray, device: torch.device, precision: str, method: Callable[..., Any]
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield the positions of some sets, and the method's result for them."""
        check_full_attention(self.model.spec, sets.sizes)
        double = precision == "auto" and not sets._single_precision
        model = self._model_for(device, double)
        bfloat16 = precision == "bfloat16"
        limits, lookups = Limits.of(model.spec, device, bfloat16), self.encoding.lookups(sets)
        order, done = sets.sizes.argsort(kind="stable"), 0
        for window in windows(sets[order] if len(sets) > 1 else sets, self.encoding.window):
            encoded = self.encoding.encode(window, lookups, np.float64 if double else np.float32)
            source = ResidentSource(encoded, window.sizes, limits, device, move=False)
            for start in range(0, len(window), _MAX_SETS_PER_BATCH):
                rows = np.arange(start, min(start + _MAX_SETS_PER_BATCH, len(window)))
                with torch.no_grad(), mixed_precision(device, bfloat16):
                    result = method(model, source.batch(rows))
                yield order[rows + done], result
            done += len(window)

    def _model_for(self, device: torch.device, double: bool) -> SetModel:
        if not double and self.model.network_weight.device == device:
            return self.model
        # Tensors count their changes, so the copy is renewed if anyone alters the weights.
        tensors = (*self.model.parameters(), *self.model.buffers())
        key = (device, double, [(id(tensor), tensor._version) for tensor in tensors])
        converted = self.converted
        if converted is None or converted[0] != key:
            model = copy.deepcopy(self.model).to(device)
            converted = self.converted = (key, model.double() if double else model)
        return converted[1]
