"""Splitting sets for cross-validation."""

from sksets.model_selection._cutoff_split import CutoffSplit

__all__ = ["CutoffSplit"]
