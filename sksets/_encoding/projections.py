"""Wide vectors, such as embeddings, reduced so that their statistics stay few."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._data import Table
from sksets._stored import Stored

_MAX_WIDTH = 32  # of a vector whose components each get all the statistics
_COMPONENTS = 16
_ROWS_PER_COMPONENT = 4  # at least. As many components as rows would spell the rows out
_SAMPLED_CELLS = 2**22  # that the components are learned from


@dataclass
class Projection(Stored):
    """The principal components of one column of vectors."""

    start: int  # of the column among the table's numbers
    axes: np.ndarray  # (width, n_components)

    @classmethod
    def fit_all(cls, table: Table) -> list[Self]:
        """For each of the table's wide vectors. Its sets should be in no meaningful order."""
        from sklearn.utils.extmath import randomized_svd  # serving does without scikit-learn

        projections, start = [], 0
        for field in table.fields_of("number", "duration", "vector"):
            if field.width > _MAX_WIDTH:
                rows = next(table.chunks(max(1, _SAMPLED_CELLS // field.width)), None)
                sample = field.read(slice(0) if rows is None else rows.positions)
                sample = sample[np.isfinite(sample).all(1)].astype(np.float64)
                # Rows with one time come in the user's order, which must not shape a fit.
                sample = sample[np.lexsort(sample.T[:_COMPONENTS])]
                axes = np.zeros((0, field.width))
                n_components = min(_COMPONENTS, len(sample) // _ROWS_PER_COMPONENT)
                if n_components:
                    sample /= np.abs(sample).max() or 1
                    _, _, axes = randomized_svd(
                        sample - sample.mean(0), n_components, random_state=0
                    )
                projections.append(cls(start, axes.T.astype(np.float32)))
            start += field.width
        return projections

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + len(self.axes))
