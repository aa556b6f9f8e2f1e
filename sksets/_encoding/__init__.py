"""From columns of any kind to the numbers and codes that networks read. Nothing here uses torch."""

from sksets._encoding.elements.pieces import Pieces
from sksets._encoding.encoding import Encoded, Encoding, TableShape
from sksets._encoding.encoding_fit import Needs, fit_encoding, statistics_sample_size
from sksets._encoding.geometry.frame import Frame
from sksets._encoding.geometry.geometry import SHAPE, GeometryNeeds
from sksets._encoding.geometry.neighbours import Neighbours
from sksets._encoding.items import N_VIEWS, count_items
from sksets._encoding.level_keys import keys_of
from sksets._encoding.moments import Moments
from sksets._encoding.report import describe_columns, known_levels
from sksets._encoding.row_index import RowIndex
from sksets._encoding.runs import reduce_runs
from sksets._encoding.scaling import CACHE_CELLS, Tails
from sksets._encoding.sharing import count_keys, key_numbers
from sksets._encoding.signature import Signature
from sksets._encoding.statistics.blocks import Blocks
from sksets._encoding.sums import add_up
from sksets._encoding.table import Columns

__all__ = [
    "CACHE_CELLS",
    "N_VIEWS",
    "SHAPE",
    "Blocks",
    "Columns",
    "Encoded",
    "Encoding",
    "Frame",
    "GeometryNeeds",
    "Moments",
    "Needs",
    "Neighbours",
    "Pieces",
    "RowIndex",
    "Signature",
    "TableShape",
    "Tails",
    "add_up",
    "count_items",
    "count_keys",
    "describe_columns",
    "fit_encoding",
    "key_numbers",
    "keys_of",
    "known_levels",
    "reduce_runs",
    "statistics_sample_size",
]
