"""Rebuilding an encoding of either kind from its state."""

from typing import Any

from sksets._encoding.encoding import Encoding
from sksets._encoding.history.encoding import HistoryEncoding
from sksets._encoding.sets import SetsEncoding

_ENCODINGS: dict[str, type[Encoding]] = {own.kind: own for own in (SetsEncoding, HistoryEncoding)}


def encoding_from_state(state: dict[str, Any]) -> Encoding:
    return _ENCODINGS[state["kind"]].from_state(state)
