"""The published Set Transformer blocks, for your own training loop or skorch net."""

from sksets.nn._blocks import ISAB, MAB, PMA, SAB
from sksets.nn._collate import pad_collate
from sksets.nn._set_transformer import SetTransformer

__all__ = ["ISAB", "MAB", "PMA", "SAB", "SetTransformer", "pad_collate"]
