"""From the user's input to a checked ragged container. Nothing here knows about models."""

from sksets._data._atomic import replacing
from sksets._data._cells import Cells
from sksets._data._element_table import densify, element_table, with_elements
from sksets._data._elements import element_cells, row_hashes, subsets, windows
from sksets._data._fingerprints import fingerprints
from sksets._data._grouping import group_sets
from sksets._data._permutation import permute_column
from sksets._data._reading import read_for_fit, read_for_predict, read_sets
from sksets._data._schema import Column, Schema
from sksets._data._set_array import SetArray
from sksets._data._targets import check_target_alignment

__all__ = [
    "Cells",
    "Column",
    "Schema",
    "SetArray",
    "check_target_alignment",
    "densify",
    "element_cells",
    "element_table",
    "fingerprints",
    "group_sets",
    "permute_column",
    "read_for_fit",
    "read_for_predict",
    "read_sets",
    "replacing",
    "row_hashes",
    "subsets",
    "windows",
    "with_elements",
]
