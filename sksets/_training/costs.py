"""About how many seconds each step of a fit takes, as measured on one core of a recent server."""

import numpy as np

SET_OVERHEAD = 8  # what a set costs the networks beyond its elements, in elements
SECONDS_PER_ELEMENT = 3.5e-6  # in one epoch of one member
_WIDTH = 32  # of the network that trains at that pace
_WIDTH_POWER = 1.2  # a wider one costs this power of the ratio
_ENCODING_PER_CELL = 1.5e-7
_WORKING_COLUMNS = 2  # what encoding costs per element beyond its columns, in columns


def relative_cost(width: int) -> float:
    return float(max(width / _WIDTH, 1) ** _WIDTH_POWER)


def encoding_seconds(sizes: np.ndarray, n_columns: int) -> np.ndarray:
    """For each set."""
    return _ENCODING_PER_CELL * np.maximum(sizes, 1) * (n_columns + _WORKING_COLUMNS)


def network_seconds(sizes: np.ndarray, width: int) -> np.ndarray:
    """For each set, in one epoch of one member."""
    return SECONDS_PER_ELEMENT * relative_cost(width) * (sizes + SET_OVERHEAD)
