"""A warning about sets of one size that were padded to it."""

import numpy as np

from sksets._data.checks.warning import warn_of_data
from sksets._data.store.store import Store

_SAMPLED_SETS, _SAMPLED_CELLS = 128, 2**15
_MIN_PADDED_SETS, _MIN_PADDED_SHARE, _MIN_PADDED_ROWS = 5, 0.2, 10
_LARGE_FILLER = 99  # such as 999. Other fillers are zero, negative integers and NaN
_FILLER_WORDS = ("", "0", "pad", "<pad>", "[pad]")


def check_padding(store: Store) -> None:
    """Padding is rows of one filler value, which stand only at the end or only at the start."""
    sizes, table = store.sizes, store.tables[0]
    if len(store) < _MIN_PADDED_SETS or store.tables[1:] or store.is_history:
        return
    if sizes[0] < 2 or (sizes != sizes[0]).any() or not table.fields:
        return
    count = max(2 * _MIN_PADDED_SETS, _SAMPLED_CELLS // (int(sizes[0]) * table.width))
    sets = np.unique(np.linspace(0, len(store) - 1, min(count, _SAMPLED_SETS)).astype(int))
    # Most data ends here, having read two rows per set.
    if not _are_filler(store, np.append(table.starts[sets], table.stops[sets] - 1)).any():
        return
    is_filler = _are_filler(store, table.take(sets).positions()).reshape(len(sets), -1)
    lengths = is_filler.sum(1)
    if np.count_nonzero(lengths) < max(_MIN_PADDED_SETS, _MIN_PADDED_SHARE * len(sets)):
        return
    changes = np.diff(is_filler.astype(np.int8))
    is_at_one_end = not (changes < 0).any() or not (changes > 0).any()
    if is_at_one_end and changes.any() and lengths.sum() >= _MIN_PADDED_ROWS:
        warn_of_data(
            f"The sets all have {sizes[0]} elements, and {is_filler.mean():.0%} of those look like "
            "padding: rows of one filler value, at one end of their set. They would be read as "
            "real elements. Pass SetArray.from_padded(X, lengths=...), or a list of unpadded sets."
        )


def _are_filler(store: Store, positions: np.ndarray | slice) -> np.ndarray:
    cells = store.tables[0].read(positions)
    numbers, first = cells.numbers, cells.numbers[:, :1]
    is_marker = (first % 1 == 0) & ((first <= 0) | (first >= _LARGE_FILLER))
    found = ((numbers == first) & is_marker).all(1) | np.isnan(numbers).all(1)
    for codes, levels in zip(cells.codes.T, cells.levels, strict=True):
        found &= [code < 0 or levels[code].lower() in _FILLER_WORDS for code in codes.tolist()]
    return found & np.isnan(cells.times).all(1)
