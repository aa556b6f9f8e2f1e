"""About how many seconds each step of a fit takes, as measured on one core of a recent server."""

import numpy as np

from sksets._model import NetworkSpec

SET_OVERHEAD = 8  # what a set costs the networks beyond its elements, in elements
# A network of this width trains at this pace, and the cost grows by this power of the width.
SECONDS_PER_ELEMENT, _WIDTH, _WIDTH_POWER = 3.5e-6, 32, 1.2
_ENCODING_PER_CELL, _WORKING_COLUMNS = 1.5e-7, 2
_KERNEL_PER_SET, _KERNEL_PER_STATISTIC = 3e-4, 1e-6
_RARE_PER_SET, _RARE_PER_ELEMENT, _RARE_PER_NUMBER = 4e-4, 1e-6, 6e-9


def relative_cost(width: int) -> float:
    return float(max(width / _WIDTH, 1) ** _WIDTH_POWER)


def encoding_seconds(sizes: np.ndarray, n_columns: int) -> np.ndarray:
    """For each set."""
    return _ENCODING_PER_CELL * np.maximum(sizes, 1) * (n_columns + _WORKING_COLUMNS)


def network_seconds(sizes: np.ndarray, width: int) -> np.ndarray:
    """For each set, in one epoch of one member."""
    return SECONDS_PER_ELEMENT * relative_cost(width) * (sizes + SET_OVERHEAD)


def kernel_seconds(n_sets: int, spec: NetworkSpec) -> np.ndarray:
    """For each set."""
    return np.full(n_sets, _KERNEL_PER_SET + _KERNEL_PER_STATISTIC * spec.n_statistics)


def rare_seconds(sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
    """For each set, in one epoch of the rare-element path."""
    n_numbers = max(shape.n_numbers for shape in spec.tables)
    return _RARE_PER_SET + sizes * (_RARE_PER_ELEMENT + _RARE_PER_NUMBER * n_numbers)
