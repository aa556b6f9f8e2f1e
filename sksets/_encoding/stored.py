"""Rebuilding an encoding of any kind from its state."""

from typing import Any

from sksets._encoding.elements.encoding import ElementEncoding
from sksets._encoding.encoding import Encoding
from sksets._encoding.history.encoding import HistoryEncoding
from sksets._encoding.sets import SetsEncoding

_ENCODINGS: dict[str, type[Encoding]] = {
    own.kind: own for own in (SetsEncoding, HistoryEncoding, ElementEncoding)
}


def encoding_from_state(state: dict[str, Any]) -> Encoding:
    return _ENCODINGS[state["kind"]].from_state(state)


def upgrade_encoding_4(state: dict[str, Any]) -> dict[str, Any]:
    """From that of models up to format 4 and exports of format 1, which read no items.

    It is here and not among the migrations, since serving needs it too.
    """
    state = state | {"items": []}
    if state["kind"] == "sets":
        return state
    return state | {
        "n_read": state["n_latest"],
        "latest_only": True,
        "matches": [],
        "followed": [],
        "statistics": [own | {"projections": []} for own in state["statistics"]],
        "context_is_ranks": not state["networks_alone"],
        "n_network_statistics": 0,
        "n_candidate_statistics": 0,
    }
