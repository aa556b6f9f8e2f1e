"""Running a model: the hardware, batches of tensors, and the fitted model. No training here."""

from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.elements import ElementModel, ElementSource, model_type
from sksets._runtime.export import to_onnx
from sksets._runtime.fitted import FittedModel
from sksets._runtime.hardware import (
    has_fast_bfloat16,
    ordinary_torch,
    resolve_device,
    threads,
)
from sksets._runtime.model import SetModel
from sksets._runtime.sources import Source, make_source

__all__ = [
    "ElementModel",
    "ElementSource",
    "FittedModel",
    "Limits",
    "SetModel",
    "Source",
    "check_full_attention",
    "has_fast_bfloat16",
    "make_source",
    "model_type",
    "ordinary_torch",
    "resolve_device",
    "threads",
    "to_onnx",
]
