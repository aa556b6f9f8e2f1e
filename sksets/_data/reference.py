"""The few training sets that a model keeps, for explanations to compare a set with."""

from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data.formats.pickling import from_state, to_state
from sksets._data.store.mixing import detached
from sksets._data.store.store import Store
from sksets._data.store.table import expand

N_REFERENCE_SETS = 16
_MAX_CELLS, _MIN_ROWS = 2**18, 2  # kept in all, and in each table of a set


class Reference(NamedTuple):
    sets: Store  # ascending in their predictions. Large ones are samples of their rows
    sizes: np.ndarray  # (n_tables, n_sets): the true ones

    @classmethod
    def choose(cls, sets: Store, outputs: np.ndarray) -> Self:
        """Sets that span the (n_sets, n_outputs) outputs, with about their mean and mean size."""
        chosen = sets.take(_typical(outputs, np.log1p([t.sizes for t in sets.tables]).T))
        cap = max(_MIN_ROWS, _MAX_CELLS // (len(chosen) * max(sets.width, 1)))
        tables = []
        for table in chosen.all_tables:
            counts = np.minimum(table.sizes, cap)
            # Evenly spaced, counting back from the last, which in a history is the latest.
            back = expand(np.zeros_like(counts), counts)
            back = (counts.repeat(counts) - 1 - back) * (table.sizes / counts.clip(1)).repeat(
                counts
            )
            rows = table.stops.repeat(counts) - 1 - back.astype(np.int64)
            tables.append(detached(table, rows, counts))
        kept = Store(tuple(tables[:-1]), tables[-1], sets.names, sets.named, cutoffs=chosen.cutoffs)
        return cls(kept, np.array([table.sizes for table in chosen.tables]))

    def state(self) -> dict[str, Any]:
        return {"sets": to_state(self.sets), "sizes": self.sizes}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(from_state(state["sets"]), state["sizes"])


def _typical(outputs: np.ndarray, log_sizes: np.ndarray) -> np.ndarray:
    """One set from each stretch of the ordered outputs, so that the errors of the means cancel."""
    outputs = outputs / (np.abs(outputs).max() or 1)
    order = np.lexsort((outputs.max(1), outputs.argmax(1)))
    if outputs.shape[1] <= 2:
        order = outputs[:, -1].argsort(kind="stable")
    # The outputs count for more than the sizes, since their mean is the base of an explanation.
    traits = np.hstack([3 * outputs / (outputs.std(0).mean() or 1), log_sizes])
    chosen, error = list[int](), np.zeros(traits.shape[1])
    for stretch in np.array_split(order, min(N_REFERENCE_SETS, len(order))):
        errors = error + traits[stretch] - traits[stretch].mean(0)
        best = np.square(errors).sum(1).argmin()
        chosen, error = [*chosen, stretch[best]], errors[best]
    return np.array(chosen)
