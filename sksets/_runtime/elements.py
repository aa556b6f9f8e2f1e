"""Batches whose rows are elements, and the fitted model that predicts them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._attention import mixed_precision
from sksets._data import Store, expand
from sksets._encoding import ElementEncoding, Encoded, EncodedTable, Pieces
from sksets._model import NetworkSpec, SetBatch, keep_freed_memory, send
from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.fitted import FittedModel
from sksets._runtime.sources import ResidentSource

_PREDICTED_ELEMENTS = 2**13  # at a time


class ElementSource:
    """Its sets are pieces. A batch has a row for each of their own elements, piece after piece."""

    is_at_hand = True

    def __init__(self, encoded: Encoded, pieces: Pieces, limits: Limits, device: torch.device):
        self.pieces, self.sizes, self.device = pieces, pieces.sizes, device
        self.starts = pieces.sizes.cumsum() - pieces.sizes
        self.of_elements = torch.from_numpy(encoded.statistics)
        rows = EncodedTable(*(part[pieces.elements] for part in encoded.tables[0]))
        features = EncodedTable(*(part[pieces.sets] for part in encoded.features))
        sizes = pieces.sizes.astype(encoded.statistics.dtype)
        as_sets = Encoded([rows], features, features.numbers[:, :0], sizes)
        limits = limits._replace(chunk=None)
        self.source = ResidentSource(as_sets, pieces.sizes[None], limits, device, False)

    def elements(self, rows: np.ndarray) -> np.ndarray:
        """The own ones of these pieces, as positions among all the sets' elements."""
        return self.pieces.elements[expand(self.starts[rows], self.pieces.n_own[rows])]

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        """Nothing is sampled, as large sets have been cut already."""
        batch, buckets, done = self.source.batch(rows), [], 0
        for (chunk,) in batch.buckets:
            n_pieces, width = chunk.shape
            own = expand(
                width * np.arange(n_pieces), self.pieces.n_own[rows[done : done + n_pieces]]
            )
            buckets.append([chunk._replace(own=send(own, self.device))])
            done += n_pieces
        statistics = send(self.statistics(rows), self.device)
        return replace(batch, buckets=buckets, sizes=statistics[:, 0], statistics=statistics)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return self.of_elements[self.elements(rows)]


class ElementModel(FittedModel):
    encoding: ElementEncoding

    def outputs(self, sets: Store, device: torch.device, precision: str) -> Tensor:
        """(n_elements, n_outputs) in float64, set after set."""
        spec = self.module.spec
        if not spec.n_coordinates:
            check_full_attention(spec.block, spec.num_blocks, sets.sizes)
        double, bfloat16 = self._takes_double(sets, device, precision), precision == "bfloat16"
        module, limits = self._module_for(device, double), Limits.choose(spec, device, bfloat16)
        dtype: Any = np.float64 if double else np.float32
        keep_freed_memory()
        found, done = np.empty((sets.sizes.sum(), spec.n_outputs)), 0
        filled = sets.take(np.flatnonzero(sets.sizes))
        for batch in filled.batches(self.encoding.batch_size) if len(filled) else ():
            encoded = self.encoding.encode(batch, dtype)
            source = ElementSource(encoded, self.encoding.pieces(encoded), limits, device)
            order = source.sizes.argsort(kind="stable")
            ends = np.flatnonzero(np.diff(source.sizes[order].cumsum() // _PREDICTED_ELEMENTS))
            for rows in np.split(order, ends + 1):
                with torch.no_grad(), mixed_precision(device, bfloat16):
                    found[done + source.elements(rows)] = module.predict(source.batch(rows)).cpu()
            done += int(batch.sizes.sum())
        return self._finite(found, "element")


def model_type(spec: NetworkSpec) -> type[FittedModel]:
    return ElementModel if spec.per_element else FittedModel
