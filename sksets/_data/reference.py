"""The few training sets that a model keeps, for explanations to compare a set with."""

from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data.figures import typical_by_column
from sksets._data.formats.pickling import from_state, to_state
from sksets._data.store.mixing import detached
from sksets._data.store.store import Store
from sksets._data.store.table import spaced

N_REFERENCE_SETS = 16
_MAX_CELLS, _MIN_ROWS = 2**18, 2  # kept in all, and in each table of a set
_MAX_PREDICTED_SIZE = 2**14  # a reference set is predicted at no larger size than this


class Reference(NamedTuple):
    sets: Store  # ascending in their predictions. Large ones are samples of their rows
    sizes: np.ndarray  # (n_tables, n_sets): the true ones
    weights: np.ndarray  # the share of the training sets that each stands for
    typical_sizes: np.ndarray  # for each table, the median over the training sets
    typical: dict[str, dict[str, float]]  # their `typical_figures`. An older model has none

    @classmethod
    def choose(cls, sets: Store, outputs: np.ndarray, weights: np.ndarray, among: Store) -> Self:
        """Sets that span the (n_sets, n_outputs) outputs, with about their mean and mean size.

        `among` are all the sets that these stand for, in an order unrelated to their content.
        """
        rows, shares = _typical(outputs, np.log1p(sets.sizes_by_table).T, weights)
        chosen = sets.take(rows)
        cap = max(_MIN_ROWS, _MAX_CELLS // (len(chosen) * max(sets.width, 1)))
        tables = []
        for table in chosen.all_tables:
            counts = np.minimum(table.sizes, cap)
            # The last row is among them, which in a history is the latest.
            places = np.concatenate([spaced(size, cap) for size in table.sizes])
            tables.append(detached(table, table.starts.repeat(counts) + places, counts))
        kept = Store(tuple(tables[:-1]), tables[-1], sets.names, sets.named, cutoffs=chosen.cutoffs)
        medians = np.median(among.sizes_by_table, axis=1)
        return cls(kept, chosen.sizes_by_table, shares, medians, typical_by_column(among))

    @property
    def predicted_sizes(self) -> np.ndarray:
        return np.minimum(self.sizes, _MAX_PREDICTED_SIZE)

    def state(self) -> dict[str, Any]:
        return self._asdict() | {"sets": to_state(self.sets)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)._replace(sets=from_state(state["sets"]))


def stretches(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Cut the positions of ordered (n, n_outputs) values into up to `count` runs.

    Most are equally long. The last cuts go where the values differ most inside a run, so that a
    rare class or a long tail gets a run of its own.
    """
    runs = np.array_split(np.arange(len(values)), min(count - count // 4, len(values)))
    cuts = [_best_cut(values[run]) for run in runs]
    while len(runs) < min(count, len(values)):
        j = cuts.index(max(cuts))
        runs[j : j + 1] = np.split(runs[j], [cuts[j][1]])
        cuts[j : j + 1] = [_best_cut(values[run]) for run in runs[j : j + 2]]
    return runs


def _best_cut(values: np.ndarray) -> tuple[float, int]:
    """The most that a cut can lower the squared deviations from the mean, and its place."""
    before = np.arange(1, len(values))
    sums = (values - values.mean(0)).cumsum(0)[:-1]
    gains = np.square(sums).sum(1) * len(values) / (before * before[::-1])
    if not gains.any():
        return 0.0, len(values) // 2
    return float(gains.max()), int(before[gains.argmax()])


def _typical(
    outputs: np.ndarray, log_sizes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One set from each stretch of the ordered outputs, and the stretch's share of the weight.

    They are picked so that the errors of the means cancel.
    """
    outputs = outputs / (np.abs(outputs).max() or 1)
    order = np.lexsort((outputs.max(1), outputs.argmax(1)))
    if outputs.shape[1] <= 2:
        order = outputs[:, -1].argsort(kind="stable")
    # The outputs count for more than the sizes, since their mean is the base of an explanation.
    traits = np.hstack([3 * outputs / (outputs.std(0).mean() or 1), log_sizes])
    chosen, shares, error = list[int](), list[float](), np.zeros(traits.shape[1])
    for rows in (order[run] for run in stretches(outputs[order], N_REFERENCE_SETS)):
        shares.append(weights[rows].sum() / weights.sum())
        errors = error + shares[-1] * (traits[rows] - np.average(traits[rows], 0, weights[rows]))
        best = np.square(errors).sum(1).argmin()
        chosen, error = [*chosen, rows[best]], errors[best]
    return np.array(chosen), np.array(shares)
