"""Transformers that connect sets to the rest of scikit-learn."""

from sksets.preprocessing._element_wise import ElementWise
from sksets.preprocessing._set_statistics import SetStatistics

__all__ = ["ElementWise", "SetStatistics"]
