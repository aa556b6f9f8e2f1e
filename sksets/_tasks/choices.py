"""From the scores of elements to a choice in each set. The sets follow each other, none empty."""

import numpy as np

from sksets._data import starts_of


def choice_log_probabilities(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n_elements, 2): of being passed over, and of being chosen."""
    chosen = scores - np.logaddexp.reduceat(scores, starts_of(sizes)).repeat(sizes)
    with np.errstate(divide="ignore"):  # the only row of a set is surely chosen
        return np.column_stack([np.log(-np.expm1(chosen)), chosen])


def mark_highest(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """1 for one element of each set, and 0 for the others."""
    ranked = np.lexsort((-scores, np.arange(len(sizes)).repeat(sizes)))
    marks = np.zeros(len(scores), np.int64)
    marks[ranked[starts_of(sizes)]] = 1
    return marks
