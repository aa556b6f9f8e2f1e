"""What a path is fitted on, and what it must offer."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor, nn

from sksets._data import Store
from sksets._model import NetworkSpec, Objective, PaddedChunk, SetBatch

N_FOLDS = 4

# Reads some sets whole, in batches of bounded memory. Each comes with its positions in the request.
ReadBatches = Callable[[np.ndarray], Iterator[tuple[np.ndarray, SetBatch]]]
# Takes (n_parts, n_rows, n_outputs) out-of-fold outputs and the sets' rows. Tells for each part
# whether it improves on the paths that came before.
Judge = Callable[[Tensor, np.ndarray], Tensor]


@dataclass(frozen=True)
class PathData:
    """The training sets that the paths are fitted on. All but the batches is on the CPU."""

    spec: NetworkSpec
    objective: Objective
    y: Tensor
    weights: Tensor
    recency_weights: Tensor  # the weights, raised for later cutoffs
    sizes: np.ndarray
    folds: np.ndarray  # from 0 to N_FOLDS - 1. They keep groups whole
    groups: np.ndarray | None
    statistics: Tensor  # (n_sets, n_statistics)
    earlier_outputs: Callable[[], Tensor]  # out-of-fold, of the paths that came before
    device: torch.device  # of the batches
    seed: int
    max_seconds: float  # for one path
    # A model of elements has none of these.
    n_candidate_statistics: int = 0  # the first few, which tell the candidates of one history apart
    items: Callable[[], csr_matrix] | Any = None  # counts them
    batches: ReadBatches | Any = None

    def __len__(self) -> int:
        return len(self.y)


class PathFit(NamedTuple):
    """A fitted path. Its outputs are the mean of one or more parts, which the stack weighs."""

    path: "Path"
    out_of_fold: Tensor  # (n_parts, n_sets, n_outputs) in float64: from fits without each set
    is_calibrated: bool = False  # then, if it is the first path, it is taken as it is


class Path(nn.Module):
    """One way from a set to the outputs, beside the networks.

    Its state is its buffers. They start empty, and loading gives them the stored shapes.
    """

    label: ClassVar[str]  # its key in `path_weights_`
    stores: ClassVar[dict[str, torch.dtype]]  # its buffers
    has_element_effects: ClassVar[bool] = False
    # In a model of elements it takes each element for a set, and may read only the statistics.
    serves_sets: ClassVar[bool] = True
    serves_elements: ClassVar[bool] = False

    def __init__(self, spec: NetworkSpec):
        super().__init__()
        for name, dtype in self.stores.items():
            self.register_buffer(name, torch.zeros(0, dtype=dtype))

    @classmethod
    def applies(cls, sets: Store, spec: NetworkSpec) -> bool:
        """Whether to try the path on these training sets."""
        raise NotImplementedError

    @classmethod
    def max_sets(cls, spec: NetworkSpec) -> int:
        """The most sets that it can fit. All paths get the same sets, so the least limit holds."""
        return sys.maxsize

    @classmethod
    def seconds(cls, sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
        """About how long its shortest fit takes for each set, on one core."""
        raise NotImplementedError

    @classmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit | None:
        """A slow fit may ask `helps` on the way, and give up by returning None."""
        raise NotImplementedError

    def forward(self, batch: SetBatch) -> Tensor:
        """(B, n_outputs)."""
        raise NotImplementedError

    def rescale(self, weights: Tensor) -> None:
        """Multiply each part by its weight, or all of them by a single one."""
        raise NotImplementedError

    def for_export(self) -> nn.Module:
        """A twin with no branch on a size or a value. A path without any is its own."""
        return self

    def element_effects(self, chunks: list[PaddedChunk]) -> Tensor:
        """(B, N, n_outputs): each element's share of the outputs, if `has_element_effects`."""
        raise NotImplementedError

    @property
    def exported_cells(self) -> int:
        """How many numbers its export holds for each set, which limits a served batch."""
        return 0

    @property
    def is_idle(self) -> bool:
        """Whether it was never fitted, and so plays no part."""
        return not any(getattr(self, name).numel() for name in self.stores)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if not any(key.startswith(prefix) for key in state_dict):
            return  # the model is older than the path, which stays idle
        for name, buffer in list(self.named_buffers()):
            stored = state_dict.get(prefix + name, buffer)
            setattr(self, name, buffer.new_zeros(stored.shape))
        super()._load_from_state_dict(state_dict, prefix, *args)
