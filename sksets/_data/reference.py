"""The few made-up sets that a model keeps, for explanations to compare a set with."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data.drift.samples import table_keys
from sksets._data.figures import level_shares, typical_by_column
from sksets._data.formats.pickling import from_state, to_state
from sksets._data.made_up import made_up
from sksets._data.shared_values import typical_value
from sksets._data.store.mixing import sampled
from sksets._data.store.store import FEATURES, Store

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
    def make_up(
        cls,
        sets: Store,
        weights: np.ndarray,
        rows: np.ndarray,
        shares: np.ndarray,
        outputs: np.ndarray,
        predict: Callable[[Store], np.ndarray] | None,
    ) -> Self:
        """From the training sets, in an order unrelated to their content, and their weights.

        Those at `rows` stand for `shares` of them all, and have these (n_rows, n_outputs) outputs.
        A set is made up for each, and the few that best stand for the training sets are kept.
        Without `predict`, or where it is a sample, one is taken to have its first lender's outputs.
        """
        order, keys = _ascending(outputs), table_keys(sets)
        rows, shares, outputs = rows[order], shares[order], outputs[order]
        typical = typical_by_column(sets, weights, keys)
        offered, sizes = made_up(sets, keys, rows, typical, _max_rows(sets))
        whole, predicted = np.flatnonzero(offered.sizes == sizes.sum(0)), outputs.copy()
        if predict and len(whole):
            predicted[whole] = predict(offered.take(whole))
        chosen, shares = _choose(outputs, sets.sizes_by_table[:, rows], shares, predicted, sizes)
        kept = sampled(offered.take(chosen), _max_rows(sets))
        # A label names only the commonest level, or one that a reference set has.
        for table, field in kept.columns:
            if field.kind == "category":
                known = typical[field.name]
                named = {*list(known)[:1], *level_shares(table, field, field.is_text)[0]}
                typical[field.name] = {level: known[level] for level in known if level in named}
        medians = np.array([typical_value(n, weights, keys[FEATURES]) for n in sets.sizes_by_table])
        return cls(kept, sizes[:, chosen], shares, medians, typical)

    @classmethod
    def choose(cls, sets: Store, outputs: np.ndarray) -> Self:
        """Some of these very sets, for a model that keeps no reference. It is never stored."""
        order, ones = _ascending(outputs), np.ones(len(sets))
        sizes = sets.sizes_by_table[:, order]
        chosen, shares = _choose(outputs[order], sizes, ones, outputs[order], sizes)
        keys = {table.name: np.arange(len(sets)) for table in sets.all_tables}
        typical = typical_by_column(sets, ones, keys)
        kept = sampled(sets.take(order[chosen]), _max_rows(sets))
        return cls(kept, sizes[:, chosen], shares, np.median(sizes, axis=1), typical)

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


def _max_rows(sets: Store) -> int:
    return max(_MIN_ROWS, _MAX_CELLS // (N_REFERENCE_SETS * max(sets.width, 1)))


def _ascending(outputs: np.ndarray) -> np.ndarray:
    """An order in which sets with similar outputs are neighbours."""
    if outputs.shape[1] <= 2:
        return outputs[:, -1].argsort(kind="stable")
    return np.lexsort((outputs.max(1), outputs.argmax(1)))


def _choose(
    outputs: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    offered_outputs: np.ndarray,
    offered_sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """An offered set for each stretch of the ascending outputs, and the stretch's share.

    Each is picked to make up for the errors of those before it, so that together they have the mean
    outputs and sizes. The extreme stretches go first, since no offered set may reach them.
    """
    both = np.vstack([outputs, offered_outputs]) / (np.abs(outputs).max() or 1)
    real = both[: len(outputs)]
    # The outputs count for more than the sizes, since their mean is the base of an explanation.
    scores = 3 * (both - real.mean(0)) / (real.std(0).mean() or 1)
    traits = np.hstack([scores, np.log1p(np.hstack([sizes, offered_sizes])).T])
    runs, offered = stretches(real, N_REFERENCE_SETS), traits[len(outputs) :]
    runs.sort(key=lambda run: -np.square(scores[run].mean(0)).sum())
    chosen, shares, error = list[int](), list[float](), np.zeros(traits.shape[1])
    for run in runs:
        shares.append(weights[run].sum() / weights.sum())
        errors = error + shares[-1] * (offered - np.average(traits[run], 0, weights[run]))
        best = next(k for k in np.square(errors).sum(1).argsort(kind="stable") if k not in chosen)
        chosen, error = [*chosen, best], errors[best]
    order = _ascending(offered_outputs[chosen])
    return np.array(chosen)[order], np.array(shares)[order]
