"""Predicting with an exported model. It needs onnxruntime, but not torch or scikit-learn."""

from sksets.serving._models import load

__all__ = ["load"]
