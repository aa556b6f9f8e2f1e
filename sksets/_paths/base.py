"""What a path is fitted on, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor, nn

from sksets._model import NetworkSpec, Objective, SetBatch

N_FOLDS = 4

# Takes (n_parts, n_rows, n_outputs) out-of-fold outputs and the sets' rows. Tells for each part
# whether it improves on the paths that came before.
Judge = Callable[[Tensor, np.ndarray], Tensor]


class Problem(NamedTuple):
    """What decides whether a path is tried. A path takes each output row for a set."""

    spec: NetworkSpec
    sizes: np.ndarray  # of those sets, which is 1 for an element
    is_independent: bool  # whether a set can be left out alone, as it has no kin among the others
    reads_all_rows: bool  # whether a prediction does, and not just a sample of a long history


@dataclass(frozen=True)
class PathData:
    """The training sets that the paths are fitted on. All but the batches is on the CPU."""

    problem: Problem
    objective: Objective
    y: Tensor
    weights: Tensor
    recency_weights: Tensor  # the weights, raised for later cutoffs
    folds: np.ndarray  # from 0 to N_FOLDS - 1. They keep groups whole
    groups: np.ndarray | None
    keys: np.ndarray  # whose data each set is, even where there are too few groups to hold out
    statistics: Tensor  # (n_sets, n_statistics)
    n_candidate_statistics: int  # the first few, which tell the candidates of one history apart
    items: Callable[[], csr_matrix]  # counts them
    # Reads some sets whole, in batches of bounded memory, each with its positions among them.
    batches: Callable[[np.ndarray], Iterator[tuple[np.ndarray, SetBatch]]]
    earlier_outputs: Callable[[], Tensor]  # out-of-fold, of the paths that came before
    device: torch.device  # of the batches
    seed: int
    max_seconds: float  # for one path

    def __len__(self) -> int:
        return len(self.y)

    @property
    def fold_masks(self) -> list[Tensor]:
        return [torch.from_numpy(self.folds == fold) for fold in np.unique(self.folds)]


class PathFit(NamedTuple):
    """A fitted path. Its outputs are the mean of one or more parts, which the stack weighs."""

    path: "Path"
    out_of_fold: Tensor  # (n_parts, n_sets, n_outputs) in float64: from fits without each set
    is_calibrated: bool = False  # then, if it is the first path, it is taken as it is


class Path(nn.Module, ABC):
    """One way from a set to the outputs, beside the networks. Its buffers are all its state."""

    label: ClassVar[str]  # its key in `path_weights_`
    reads_rows: ClassVar[bool] = False  # and not only a set's statistics and items
    # Whether it has a method `element_effects(chunks)`, for each element's share of the outputs.
    has_element_effects: ClassVar[bool] = False
    exported_cells = 0  # numbers that its export holds for each set, which limits a served batch
    is_exported = False  # then `forward` may not branch on a size or a value

    def __init__(self, **buffers: Tensor):
        super().__init__()
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    @classmethod
    def applies(cls, spec: NetworkSpec) -> bool:
        """Whether a model of this kind may have it."""
        return not spec.per_element

    @classmethod
    @abstractmethod
    def seconds(cls, problem: Problem) -> np.ndarray | None:
        """About how long its shortest fit takes for each set, on one core. None if it is no use.

        A shorter array says that it can fit only so many of the first sets.
        """

    @classmethod
    @abstractmethod
    def fit(cls, data: PathData, helps: Judge) -> PathFit | None:
        """A slow fit may ask `helps` on the way, and give up by returning None."""

    @abstractmethod
    def forward(self, batch: SetBatch) -> Tensor:
        """(B, n_outputs)."""

    @abstractmethod
    def rescale(self, weights: Tensor) -> None:
        """Multiply each part by its weight, or all of them by a single one."""
