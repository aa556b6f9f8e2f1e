"""Reading histories in batches of bounded memory, with each history once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data import Store
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.table import TableEncoder

_MAX_SETS = 512  # in a batch whose statistics are computed


class Batch(NamedTuple):
    """Some sets. Candidates share one history, and the timelines hold each history once."""

    sets: np.ndarray  # their positions in the store
    histories: np.ndarray  # of each set, in the timelines
    timelines: list[Timeline]


def history_batches(
    store: Store, encoders: list[TableEncoder], size: int, by_pairs: bool
) -> Iterator[Batch]:
    """Each has about `size` pairs of a set and a row, or else so many distinct rows."""
    order, histories = _by_history(store)
    firsts = np.flatnonzero(np.diff(histories, prepend=-1))
    distinct = store.take(order[firsts])
    if by_pairs:
        batch_numbers = distinct.sizes.cumsum() // size + firsts // _MAX_SETS
    else:
        new_rows = np.sum([table.disjoint().sizes for table in distinct.tables], axis=0)
        batch_numbers = new_rows.cumsum() // size
    starts = np.flatnonzero(np.diff(batch_numbers, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(distinct)], strict=True):
        sets = slice(*histories.searchsorted([start, stop]))
        timelines = timelines_of(distinct.take(slice(start, stop)), encoders)
        yield Batch(order[sets], histories[sets] - start, timelines)


def timelines_of(store: Store, encoders: list[TableEncoder]) -> list[Timeline]:
    pairs = zip(store.tables, encoders, strict=True)
    return [Timeline(table, store, encoder) for table, encoder in pairs]


def _by_history(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """The sets in the order of their rows, and for each in that order the number of its history."""
    traits = [table.stops for table in store.tables] + [table.starts for table in store.tables]
    if store.cutoffs is not None:
        traits.insert(0, pd.factorize(store.cutoffs)[0])
    order = np.lexsort(traits)
    differs = np.diff(np.array(traits)[:, order], axis=1).any(0)
    return order, np.append(0, differs.cumsum())
