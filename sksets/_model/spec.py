"""Everything needed to rebuild a network, as plain values."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from sksets._encoding import TableShape
from sksets._stored import Stored

# A larger embedding table would dominate the optimizer's time, so it is stored narrower.
_MAX_TABLE_ENTRIES = 2**20
_MIN_TABLE_WIDTH = 8


class EmbeddingTable(NamedTuple):
    columns: list[int]  # the categories that share it
    width: int  # as stored. A linear map widens it if need be


@dataclass(frozen=True)
class InputSpec(TableShape):
    """The encoded columns of one table, or of the set-level features, and their embeddings."""

    embeddings: list[EmbeddingTable]


@dataclass(frozen=True)
class NetworkSpec(Stored):
    # The estimator's parameters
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
    n_components: int | None  # the width of an embedding before the outputs
    # The shapes of the data
    tables: list[InputSpec]
    features: InputSpec
    n_statistics: int
    n_network_statistics: int  # the first few, which the networks read
    n_items: int
    n_outputs: int
    per_element: bool  # whether the outputs are the elements'
    # With `coordinates`, among an element's numbers:
    n_plain_numbers: int  # the first, which hold no count over its whole set
    n_shape_columns: int  # the last, which the coordinates give
    n_surroundings: int  # the last of those, which have scales of their own
    n_coordinates: int  # if attention reads pairs. The point follows the numbers, in two parts
    distance_knots: list[float]
    # What the fit chose
    category_width: int  # of a level's vector
    typical_size: float
    linear_sizes: float  # a sum grows linearly up to so many typical sizes, then by logarithm
    statistics_scale: float
    column_dropout: float
    # Only a migrated model has a head of another width, or set-level features that lead into it
    head_width: int
    head_features: InputSpec | None

    @property
    def output_width(self) -> int:
        """Of the networks: the outputs themselves, or an embedding that they are read from."""
        return self.n_components or self.n_outputs


def plan_embeddings(
    n_levels: list[int], members: int, width: int, share_tables: bool
) -> list[EmbeddingTable]:
    """Shared tables take few operations: one of full width for the small columns, and one more."""
    groups = [[column] for column in range(len(n_levels))]
    if share_tables:
        ordered = sorted(range(len(n_levels)), key=n_levels.__getitem__)
        totals = accumulate(n_levels[column] * members * width for column in ordered)
        n_wide = sum(total <= _MAX_TABLE_ENTRIES for total in totals)
        groups = [sorted(group) for group in (ordered[:n_wide], ordered[n_wide:]) if group]
    tables = []
    for group in groups:
        affordable = _MAX_TABLE_ENTRIES // (members * sum(n_levels[column] for column in group))
        tables.append(EmbeddingTable(group, min(width, max(_MIN_TABLE_WIDTH, affordable))))
    return tables
