"""Stored models: their state as plain values and the file that holds it."""

from sksets._persistence.container import read_container, write_container
from sksets._persistence.state import model_from_state, model_state, plain_history

__all__ = [
    "model_from_state",
    "model_state",
    "plain_history",
    "read_container",
    "write_container",
]
