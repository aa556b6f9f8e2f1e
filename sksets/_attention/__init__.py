"""The attention computations that the published blocks and the estimators' networks share."""

from sksets._attention.attention import (
    Attended,
    add_attention_by_column,
    attend,
    attend_quickly,
    attend_with_pairs,
    element_weights,
    inducing_weights,
    joined,
    read_by_head,
    read_elements,
)
from sksets._attention.exported import attend_for_export, onnx_translations
from sksets._attention.precision import full_precision, mixed_precision

__all__ = [
    "Attended",
    "add_attention_by_column",
    "attend",
    "attend_for_export",
    "attend_quickly",
    "attend_with_pairs",
    "element_weights",
    "full_precision",
    "inducing_weights",
    "joined",
    "mixed_precision",
    "onnx_translations",
    "read_by_head",
    "read_elements",
]
