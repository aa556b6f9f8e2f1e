"""The target of self-supervised training: a random description of each set's distribution.

The mean of a wave over the elements is one value of their characteristic function. Enough such
values tell any two distributions apart.
"""

import numpy as np

from sksets._data import SetArray, windows
from sksets.preprocessing._encoding import Encoding

_WAVES = 256
_FREQUENCIES = (0.5, 4.0)  # radians per standard deviation, over all columns together
_STEP = 4096


def signatures(sets: SetArray, encoding: Encoding, seed: int) -> np.ndarray:
    """Per set: the mean of each wave, the log size, and the set-level numbers."""
    rng = np.random.default_rng(seed)
    width, n_categories = (
        encoding.scaler.width + len(encoding.level_scales),
        len(encoding.vocabularies),
    )
    varying = max(1, np.isfinite(encoding.scaler.scale).sum())
    frequencies = np.geomspace(*_FREQUENCIES, _WAVES) / varying**0.5
    directions = (rng.normal(size=(width, _WAVES)) * frequencies).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)
    # A code times a random angle is as good as a random phase per level, and needs no table. Each
    # wave heeds one category at most, or few elements would ever be in phase.
    heeded = rng.integers(n_categories + 1, size=_WAVES) == np.arange(n_categories)[:, None]
    angles = (rng.uniform(0, 2 * np.pi, heeded.shape) * heeded).astype(np.float32)
    set_angles = rng.uniform(0, 2 * np.pi, (len(encoding.set_vocabularies), 8))

    lookups, parts = encoding.lookups(sets), []
    for window in windows(sets, encoding.window):
        numbers, codes, set_numbers, set_codes, _ = encoding.encode(window, lookups, np.float32)
        counts = np.maximum(window.sizes, 1)
        owners, totals = np.arange(len(window)).repeat(counts), np.zeros((len(window), _WAVES))
        for start in range(0, len(numbers), _STEP):
            rows = slice(start, start + _STEP)
            waves = np.cos(
                numbers[rows, :width] @ directions
                + codes[rows].astype(np.float32) @ angles
                + phases
            )
            present, starts = np.unique(owners[rows], return_index=True)
            totals[present] += np.add.reduceat(waves, starts)
        set_waves = np.cos(set_codes[..., None] * set_angles).reshape(len(window), -1)
        columns = [
            totals / counts[:, None],
            np.log1p(window.sizes)[:, None],
            set_numbers,
            set_waves,
        ]
        parts.append(np.concatenate(columns, axis=1, dtype=np.float32))
    return np.concatenate(parts)
