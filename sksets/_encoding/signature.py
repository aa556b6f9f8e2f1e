"""The target of self-supervised training: a random description of each set's distribution.

The mean of a wave over the elements is one value of their characteristic function. Enough such
values tell any two distributions apart.
"""

from typing import Any

import numpy as np

from sksets._data import Store
from sksets._encoding.encoding import Encoding

_WAVES = 256
_FREQUENCIES = (0.5, 4.0)  # radians per standard deviation, over all columns together
_WAVES_PER_SET_CATEGORY = 8
_CHUNK_ROWS = 4096


def signature_settings() -> dict[str, Any]:
    """What `signatures` takes. A model stores it, so that training can continue on one target."""
    return {"n_waves": _WAVES, "band": list(_FREQUENCIES), "n_set_waves": _WAVES_PER_SET_CATEGORY}


def signatures(
    store: Store, encoding: Encoding, seed: int, n_waves: int, band: list[float], n_set_waves: int
) -> np.ndarray:
    """Per set: the mean of each wave, the log size, and the set-level features."""
    rng, elements = np.random.default_rng(seed), encoding.elements
    width, n_categories = elements.slices["scaled by level"].stop, len(elements.n_levels)
    varying = max(1, np.isfinite(elements.scaler.scale).sum())
    frequencies = np.geomspace(band[0], band[1], n_waves) / varying**0.5
    directions = (rng.normal(size=(width, n_waves)) * frequencies).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, n_waves).astype(np.float32)
    # A code times a random angle is as good as a random phase per level, and needs no table. Each
    # wave reads one category at most, or few elements would ever be in phase.
    is_read = rng.integers(n_categories + 1, size=n_waves) == np.arange(n_categories)[:, None]
    angles = (rng.uniform(0, 2 * np.pi, is_read.shape) * is_read).astype(np.float32)
    set_angles = rng.uniform(0, 2 * np.pi, (len(encoding.features.n_levels), n_set_waves))

    parts = []
    for batch in store.batches(encoding.batch_size):
        (numbers, codes), features, _ = encoding.encode(batch, np.float32)
        counts = np.maximum(batch.sizes, 1)
        owners, totals = np.arange(len(batch)).repeat(counts), np.zeros((len(batch), n_waves))
        for start in range(0, len(numbers), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            waves = np.cos(
                numbers[rows, :width] @ directions
                + codes[rows].astype(np.float32) @ angles
                + phases
            )
            present, starts = np.unique(owners[rows], return_index=True)
            totals[present] += np.add.reduceat(waves, starts)
        set_waves = np.cos(features.codes[..., None] * set_angles).reshape(len(batch), -1)
        columns = [
            totals / counts[:, None],
            np.log1p(batch.sizes)[:, None],
            features.numbers,
            set_waves,
        ]
        parts.append(np.concatenate(columns, axis=1, dtype=np.float32))
    return np.concatenate(parts)
