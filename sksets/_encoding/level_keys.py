"""A number for each value of a column, by which levels compare across tables and inputs."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sksets._data import Field, Positions, spell

NO_KEY = 0  # of a missing value


def level_keys(field: Field, positions: Positions) -> np.ndarray:
    """An int64 per row. It goes by the spelling, so the number 17 has the key of the level "17"."""
    is_present = ~field.is_missing(positions)
    inverse, distinct = pd.factorize(field.read(positions)[is_present])
    spellings = field.levels[distinct] if field.kind == "category" else map(spell, distinct)
    keys = np.full(len(is_present), NO_KEY, np.int64)
    keys[is_present] = keys_of(spellings)[inverse]
    return keys


def keys_of(spellings: Iterable[str]) -> np.ndarray:
    """Models store these, so the hash must never change."""
    encoded = (text.encode("utf-8", "surrogatepass") for text in spellings)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(digests, "<i8").astype(np.int64)
