"""Walking over the elements of sets in bounded memory, and choosing among them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sksets._data._cells import Cells
from sksets._data._field import take_rows
from sksets._data._fingerprints import _GOLDEN, _bits, _mix
from sksets._data._set_array import SetArray
from sksets._data._store import offsets_of


def windows(sets: SetArray, max_elements: int) -> Iterator[SetArray]:
    """Consecutive views of at most `max_elements` elements, or of one larger set."""
    ends = np.maximum(sets.sizes, 1).cumsum()
    if ends[-1] <= max_elements:
        yield sets
        return
    start = 0
    while start < len(sets):
        before = ends[start - 1] if start else 0
        stop = max(start + 1, int(ends.searchsorted(before + max_elements, "right")))
        yield sets[start:stop]
        start = stop


def element_cells(sets: SetArray) -> Cells:
    """All the elements, set after set."""
    if len(sets) == 1:  # a slice copies nothing, however large the set
        return sets._element_cells(slice(sets._starts[0], sets._starts[0] + sets.sizes[0]))
    return sets._element_cells(sets._store.element_positions())


def row_hashes(cells: Cells) -> np.ndarray:
    """One uint64 per row, equal for equal rows of the same SetArray."""
    values = np.concatenate([cells.numbers, cells.times, cells.codes], axis=1)
    weights = _mix(np.arange(1, values.shape[1] + 1, dtype=np.uint64) * _GOLDEN)
    return _mix(_bits(values) + weights).sum(axis=1)


def subsets(sets: SetArray, rows: np.ndarray, kept: list[np.ndarray]) -> SetArray:
    """New sets: number ``i`` holds the elements ``kept[i]`` of set ``rows[i]``."""
    store = sets._store
    sizes = [len(elements) for elements in kept]
    positions = np.concatenate(kept) + np.repeat(store.starts[rows], sizes)
    stored = rows if store.rows is None else store.rows[rows]
    blocks: dict[int, np.ndarray] = {}
    for field in store.fields:
        if id(field.block) not in blocks:
            blocks[id(field.block)] = take_rows(
                field.block, stored if field.set_level else positions
            )
    fields = tuple(field._replace(block=blocks[id(field.block)]) for field in store.fields)
    return SetArray._wrap(
        replace(
            store,
            fields=fields,
            offsets=offsets_of(sizes),
            flat=False,
            ids=None,
            origin=None,
            mapping=None,
            rows=None,
            lineage=(),
        )
    )
