"""Everything needed to rebuild a network, as plain values."""

from dataclasses import dataclass, field
from typing import NamedTuple

# Sums grow linearly up to this many typical sizes and by logarithm beyond, so that one huge set
# cannot swamp a batch.
_LINEAR_SIZES = 8.0
# A larger embedding table would dominate the optimizer's time, so it is stored narrower.
_MAX_TABLE_ENTRIES = 2**20
_MIN_TABLE_WIDTH = 8
_PAPER_CATEGORY_WIDTH = 16  # the published model reads each category as this many columns
# More statistics than this are scaled down, or the networks would learn them before the elements.
_UNSCALED_STATISTICS = 64


class InputShape(NamedTuple):
    """The encoded columns of one table, or of the set-level features."""

    n_numbers: int
    n_levels: list[int]


class Constants(NamedTuple):
    """Numbers that shape the networks but are no parameters. Each model stores its own."""

    linear_sizes: float
    max_table_entries: int
    min_table_width: int
    paper_category_width: int
    unscaled_statistics: int | None
    shares_tables: bool  # whether category columns share embedding tables
    manhattan_by_minimum: bool  # the faster way, which rounds differently

    @classmethod
    def default(cls) -> "Constants":
        return cls(
            _LINEAR_SIZES,
            _MAX_TABLE_ENTRIES,
            _MIN_TABLE_WIDTH,
            _PAPER_CATEGORY_WIDTH,
            _UNSCALED_STATISTICS,
            shares_tables=True,
            manhattan_by_minimum=True,
        )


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
    constants: Constants
    # Shapes of the data
    tables: list[InputShape]
    features: InputShape
    n_statistics: int
    n_network_statistics: int  # the first few, which the networks read
    n_items: int
    n_outputs: int
    typical_size: float
    n_components: int | None = None  # the width of an embedding before the outputs
    row_width: int | None = None  # of the elements, in the frozen network of histories
    n_timing: int = 0  # the last numbers of a history's rows: when each happened, and its weight
    column_dropout: float = 0.0
    per_element: bool = False  # whether the outputs are the elements'
    n_coordinates: int = 0  # they follow the elements' numbers
    distance_knots: list[float] = field(default_factory=list)

    @property
    def output_width(self) -> int:
        """Of the networks: the outputs themselves, or an embedding that they are read from."""
        return self.n_components or self.n_outputs
