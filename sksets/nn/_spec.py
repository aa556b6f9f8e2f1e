"""Everything needed to rebuild a network, as plain values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkSpec:
    # Choices
    architecture: str
    block: str
    dim_hidden: int
    num_heads: int
    num_blocks: int
    num_inds: int
    num_seeds: int
    ln: bool
    dropout: float
    n_estimators: int
    # Shapes of the data
    n_numbers: int
    n_levels: list[int]
    n_set_numbers: int
    n_set_levels: list[int]
    n_statistics: int
    n_outputs: int
    typical_size: float
    n_components: int | None = None  # the width of an embedding before the outputs
