"""From the user's input to a checked store of sets. Nothing here knows about models."""

from sksets._data.checks.schema import Column, Schema, upgrade_schema_1
from sksets._data.checks.targets import check_target_alignment
from sksets._data.formats.atomic import replacing
from sksets._data.grouping import group_sets
from sksets._data.reading import read_for_fit, read_for_predict, read_sets
from sksets._data.set_array import SetArray, as_set_array
from sksets._data.store.cells import Cells
from sksets._data.store.derived import permute_column, subsets
from sksets._data.store.hashing import fingerprints, hash_rows
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.table import Table
from sksets._data.transforming import densify, element_table, with_elements

__all__ = [
    "FEATURES",
    "Cells",
    "Column",
    "Schema",
    "SetArray",
    "Store",
    "Table",
    "as_set_array",
    "check_target_alignment",
    "densify",
    "element_table",
    "fingerprints",
    "group_sets",
    "hash_rows",
    "permute_column",
    "read_for_fit",
    "read_for_predict",
    "read_sets",
    "replacing",
    "subsets",
    "upgrade_schema_1",
    "with_elements",
]
