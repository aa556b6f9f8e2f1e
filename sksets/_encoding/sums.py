"""Predicting a sum, or a count, for sets that are larger or smaller than those of training.

A large set is dealt into sets of a size that the model knows, and their results are added. Scaling
one result up would not do: the extremes of a large set are wider, and the model leans on them.
"""

from collections.abc import Callable

import numpy as np

from sksets._data import Store, expand, row_hashes, starts_of
from sksets._encoding.encoding import Encoding


def add_up(predict: Callable[[Store], np.ndarray], sets: Store, encoding: Encoding) -> np.ndarray:
    """What `predict` gives, (n_sets, ..., n_outputs), with the sums right at every size."""
    results = predict(sets)
    if encoding.size_range is None or encoding.is_sum is None:
        return results
    for position in np.flatnonzero(encoding.is_sum.any(1)).tolist():
        (least, most), sizes = encoding.size_range[:, position], sets.tables[position].sizes
        outside = np.flatnonzero((sizes > most) | ((sizes > 0) & (sizes < least)))
        # A few at a time, as their rows are copied.
        for chosen in np.array_split(outside, 1 + sizes[outside].sum() // encoding.batch_size):
            if len(chosen):
                parts, owners = _deal(sets.take(chosen), position, most)
                # The model takes a part that is too small for one of the least size.
                shares = np.minimum(parts.tables[position].sizes / least, 1)
                totals = np.zeros(results[chosen].shape)
                np.add.at(totals, owners, (predict(parts).T * shares).T)
                results[chosen] = np.where(encoding.is_sum[position], totals, results[chosen])
    return results


def _deal(sets: Store, position: int, most: int) -> tuple[Store, np.ndarray]:
    """Sets with at `most` so many of one table's rows, and the set that each is a part of.

    The rows are dealt like cards in the order of their hashes. So their own order does not matter,
    and each part is like the whole.
    """
    table = sets.tables[position]
    of_rows, n_parts = table.owners(), -(-table.sizes // most)
    by_hash = np.lexsort((row_hashes(table), of_rows))
    part = starts_of(n_parts)[of_rows] + np.arange(len(of_rows)) % n_parts[of_rows]
    rows = expand(table.starts, table.sizes)[by_hash[part.argsort(kind="stable")]]

    owners = np.arange(len(sets)).repeat(n_parts)
    parts, dealt = sets.take(owners), table.gather(rows, np.bincount(part))
    tables = (dealt if j == position else own for j, own in enumerate(parts.all_tables))
    return parts.with_tables(tables), owners
