"""Running a model: the hardware, batches of tensors, and the fitted model. No training here."""

from sksets._runtime.buckets import Limits, check_full_attention
from sksets._runtime.export import to_onnx
from sksets._runtime.fitted import FittedModel
from sksets._runtime.hardware import has_fast_bfloat16, ordinary_torch, resolve_device, threads
from sksets._runtime.model import SetModel
from sksets._runtime.sources import Source, cut_by_size, make_source

__all__ = [
    "FittedModel",
    "Limits",
    "SetModel",
    "Source",
    "check_full_attention",
    "cut_by_size",
    "has_fast_bfloat16",
    "make_source",
    "ordinary_torch",
    "resolve_device",
    "threads",
    "to_onnx",
]
