"""From columns of any kind to the numbers and codes that networks read. Nothing here uses torch."""

from sksets._encoding.elements.encoding import ElementEncoding, Pieces
from sksets._encoding.encoding import Encoded, Encoding, counting, join_tables
from sksets._encoding.history.encoding import HistoryEncoding
from sksets._encoding.items import N_VIEWS
from sksets._encoding.level_keys import keys_of
from sksets._encoding.moments import Moments
from sksets._encoding.report import describe_columns, known_levels
from sksets._encoding.scaling import Tails
from sksets._encoding.sets import SetsEncoding
from sksets._encoding.signature import signature_settings, signatures
from sksets._encoding.statistics import statistics_sample_size
from sksets._encoding.stored import encoding_from_state, upgrade_encoding_4
from sksets._encoding.table import EncodedTable

__all__ = [
    "N_VIEWS",
    "ElementEncoding",
    "Encoded",
    "EncodedTable",
    "Encoding",
    "HistoryEncoding",
    "Moments",
    "Pieces",
    "SetsEncoding",
    "Tails",
    "counting",
    "describe_columns",
    "encoding_from_state",
    "join_tables",
    "keys_of",
    "known_levels",
    "signature_settings",
    "signatures",
    "statistics_sample_size",
    "upgrade_encoding_4",
]
