"""The target of self-supervised training: a random description of each set's distribution.

The mean of a wave over the elements is one value of their characteristic function. Enough such
values tell any two distributions apart.
"""

from dataclasses import dataclass

import numpy as np

from sksets._data import Store
from sksets._encoding.encoding import Encoding
from sksets._encoding.table import Columns, TableEncoder
from sksets._stored import Stored

_CHUNK_ROWS = 4096  # whose waves are held at once


@dataclass
class Signature(Stored):
    """A model stores these settings, so that training can continue on one target."""

    n_waves: int = 256
    band: tuple[float, float] = (0.5, 4.0)  # radians per standard deviation, over all the columns
    n_set_waves: int = 8  # for each set-level category

    def compute(self, store: Store, encoding: Encoding, seed: int) -> np.ndarray:
        """Per set: for each table the mean of each wave and the log size, then the features."""
        rng = np.random.default_rng(seed)
        frequencies = np.geomspace(self.band[0], self.band[1], self.n_waves)
        waves = [
            _Waves(table, shape.n_numbers, frequencies, rng)
            for table, shape in zip(encoding.tables, encoding.shapes, strict=False)
        ]
        set_angles = rng.uniform(0, 2 * np.pi, (len(encoding.features.n_levels), self.n_set_waves))
        parts = []
        for batch in store.batches(encoding.batch_size):
            encoded, columns = encoding.encode(batch, np.float32), []
            for own, table, index in zip(waves, encoded.tables, encoded.indexes, strict=True):
                rows, sets = index.read_flat()
                columns += [
                    own.means(index.gather(table, rows, sets), sets),
                    np.log1p(index.sizes)[:, None],
                ]
            numbers, codes = encoded.features
            set_waves = np.cos(codes[..., None] * set_angles).reshape(len(batch), -1)
            parts.append(np.concatenate([*columns, numbers, set_waves], 1, dtype=np.float32))
        return np.concatenate(parts)


class _Waves:
    """Random waves over the columns of one table."""

    def __init__(
        self, table: TableEncoder, width: int, frequencies: np.ndarray, rng: np.random.Generator
    ):
        # The scaled numbers, the text, and what matches and times add after the table's own.
        scaled, text = table.slices["scaled by level"].stop, table.slices.get("text", slice(0, 0))
        self.columns = np.r_[:scaled, text, table.width : width]
        varying = max(1, np.isfinite(table.scaler.scale).sum() + len(self.columns) - scaled)
        n_waves, n_categories = len(frequencies), len(table.n_levels)
        directions = rng.normal(size=(len(self.columns), n_waves)) * (frequencies / varying**0.5)
        self.directions = directions.astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, n_waves).astype(np.float32)
        # A code times a random angle is as good as a random phase per level, and needs no table.
        # Each wave reads one category at most, or few elements would ever be in phase.
        is_read = rng.integers(n_categories + 1, size=n_waves) == np.arange(n_categories)[:, None]
        self.angles = (rng.uniform(0, 2 * np.pi, is_read.shape) * is_read).astype(np.float32)

    def means(self, rows: Columns, owners: np.ndarray) -> np.ndarray:
        counts = np.bincount(owners)
        totals = np.zeros((len(counts), len(self.phases)))
        for start in range(0, len(owners), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            waves = np.cos(
                rows.numbers[chunk].take(self.columns, axis=1) @ self.directions
                + rows.codes[chunk].astype(np.float32) @ self.angles
                + self.phases
            )
            present, starts = np.unique(owners[chunk], return_index=True)
            totals[present] += np.add.reduceat(waves, starts)
        return totals / counts[:, None]
