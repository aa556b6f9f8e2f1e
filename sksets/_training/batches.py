"""The dataset and the iterator that the skorch net reads."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import skorch
import torch
from torch import Tensor

from sksets._model import SetBatch, send
from sksets._runtime import Source
from sksets._training.distributed import ALONE, ProcessGroup

_EVALUATION_ELEMENTS = 2**15  # in a batch that takes no step


class SetDataset(skorch.dataset.Dataset):
    """Some sets of a source, their targets, and their (n_members, n_sets) weights."""

    def __init__(self, source: Source, rows: np.ndarray, y: np.ndarray, weights: np.ndarray):
        self.source, self.rows, self.y = source, rows, y
        self.weights = weights.astype(np.float32)
        self.sizes = source.sizes[rows]
        self.validation: SetDataset | None = None

    @property
    def X(self) -> "SetDataset":
        """What skorch's scoring callbacks pass back to the net."""
        return self

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> tuple[SetBatch, Any]:
        return self.source.batch(self.rows[[position]]), self.y[position]

    def subset(self, chosen: np.ndarray) -> "SetDataset":
        return SetDataset(self.source, self.rows[chosen], self.y[chosen], self.weights[:, chosen])

    def output_rows(self, positions: np.ndarray) -> np.ndarray:
        """Where the outputs for these sets lie, among those for all of them."""
        return positions

    def read_whole(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, SetBatch]]:
        return read_whole(self.source, self.rows[positions])

    def batch(
        self, positions: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> tuple[SetBatch, Tensor]:
        batch = self.source.batch(self.rows[positions], cap, rng)
        batch.weights = send(self.weights[:, positions], batch.sizes.device)
        return batch, send(self.y[positions], batch.sizes.device)


class TrainingBatches:
    """Random batches, each sorted by size.

    Drawing sets of similar size into one batch would also save padding, but it biases the steps
    when size predicts the target. An epoch's draws depend only on the seed and its number.
    """

    def __init__(
        self,
        dataset: SetDataset,
        batch_size: int,
        cap: int | None,
        seed: int,
        first_epoch: int,
        device: torch.device,
        processes: ProcessGroup = ALONE,
    ):
        self.dataset, self.batch_size, self.cap = dataset, batch_size, cap
        self.seed, self.epoch, self.device, self.processes = seed, first_epoch, device, processes

    def __len__(self) -> int:
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[SetBatch, Tensor]]:
        batches = self._draw()
        return batches if self.dataset.source.is_at_hand else _prefetched(batches)

    def _draw(self) -> Iterator[tuple[SetBatch, Tensor]]:
        dataset, processes = self.dataset, self.processes
        order = np.random.default_rng([self.seed, self.epoch]).permutation(len(dataset))
        rng = np.random.default_rng([self.seed, self.epoch, processes.rank + 1])
        generator = torch.Generator(self.device if self.device.type == "cuda" else "cpu")
        generator.manual_seed(int(rng.integers(2**63)))
        self.epoch += 1
        full = min(self.batch_size, len(order))
        for positions in np.split(order, range(full, len(order), full)):
            positions = positions[dataset.sizes[positions].argsort(kind="stable")]
            mine = positions[processes.rank :: processes.size]
            # A rank with no set still takes the step, on a set of no weight.
            read = mine if len(mine) else positions[:1]
            batch, y = dataset.batch(read, self.cap, rng)
            # A set counts the same in a short last batch, and on any number of ranks.
            batch.share = len(mine) * processes.size / full
            batch.training = True
            batch.generator = generator
            yield batch, y


class EvaluationBatches:
    """Every set once, in the given `order`, with all its elements or the same `cap` of them.

    With `by_member`, a batch holds the sets of one member, where each set weighs in only one.
    """

    def __init__(self, dataset: SetDataset, cap: int | None = None, by_member: bool = False):
        self.dataset, self.cap = dataset, cap
        weighs_in_one = (dataset.weights > 0).sum(0) == 1
        self.by_member = by_member and bool(weighs_in_one.all())
        self.members = np.zeros(len(dataset), np.int64)
        if self.by_member:
            self.members = dataset.weights.argmax(0)
        self.parts = _cut_by_size(dataset.sizes, self.members)
        self.order = np.concatenate(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[tuple[SetBatch, Tensor]]:
        rng = np.random.default_rng(0) if self.cap else None
        for positions in self.parts:
            batch, y = self.dataset.batch(positions, self.cap, rng)
            batch.member = int(self.members[positions[0]]) if self.by_member else None
            yield batch, y


def read_whole(source: Source, rows: np.ndarray) -> Iterator[tuple[np.ndarray, SetBatch]]:
    """Batches of some sets with all their elements, each with its positions among the `rows`."""
    for positions in _cut_by_size(source.sizes[rows], np.zeros(len(rows), np.int64)):
        yield positions, source.batch(rows[positions])


def _cut_by_size(sizes: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """The positions of each batch's sets, which ascend in size and belong to one member."""
    order = np.lexsort((sizes, members))
    batch_numbers = np.maximum(sizes[order], 1).cumsum() // _EVALUATION_ELEMENTS
    ends = np.flatnonzero(np.diff(batch_numbers) | np.diff(members[order]))
    return np.split(order, ends + 1)


def _prefetched(batches: Iterator[Any]) -> Iterator[Any]:
    """Another thread reads and encodes the next batch while this one trains."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
