"""Refusing rows that are no data: padding, and a spreadsheet's row of totals."""

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import refuse
from sksets._data.checks.warning import ENOUGH
from sksets._data.store.store import Store
from sksets._data.store.table import spaced

_SAMPLED_SETS, _SAMPLED_CELLS = 128, 2**15
_MIN_PADDED_SETS, _MIN_PADDED_SHARE, _MIN_PADDED_ROWS = 5, 0.2, 10
_LARGE_FILLER = 99  # such as 999. Other fillers are zero, negative integers and NaN
_FILLER_WORDS = ("", "0", "pad", "<pad>", "[pad]")
_SPREADSHEET_ROWS = 2**20  # the most that one holds
_ROUNDING = 1e-4  # of a total, whose terms may have been saved with fewer decimals
_SUMMED_COLUMNS = 64  # totals would show in the first ones


def check_padding(store: Store) -> None:
    """Padding is rows of one filler value, which stand only at the end or only at the start."""
    sizes, table = store.sizes, store.tables[0]
    if len(store) < _MIN_PADDED_SETS or store.tables[1:] or store.is_history:
        return
    if sizes[0] < 2 or (sizes != sizes[0]).any() or not table.fields:
        return
    count = max(2 * _MIN_PADDED_SETS, _SAMPLED_CELLS // (int(sizes[0]) * table.width))
    sets = spaced(len(store), min(count, _SAMPLED_SETS))
    # Most data ends here, having read two rows per set.
    if not _are_filler(store, np.append(table.starts[sets], table.stops[sets] - 1)).any():
        return
    is_filler = _are_filler(store, table.take(sets).positions()).reshape(len(sets), -1)
    lengths = is_filler.sum(1)
    if np.count_nonzero(lengths) < max(_MIN_PADDED_SETS, _MIN_PADDED_SHARE * len(sets)):
        return
    if (lengths == 1).all():  # padding makes up for unequal sizes, and these are equal without it
        return
    # Filler that never gives way to a real row, or never follows one, is at one end of its set.
    changes = np.diff(is_filler.astype(np.int8))
    is_at_one_end = not (changes < 0).any() or not (changes > 0).any()
    if is_at_one_end and changes.any() and lengths.sum() >= _MIN_PADDED_ROWS:
        refuse(
            "padding",
            f"The sets all have {sizes[0]} elements, and {is_filler.mean():.0%} of those look like "
            "padding: rows of one filler value, at one end of their set. They would be read as "
            "real elements. Pass SetArray.from_padded(X, lengths=...), or a list of unpadded sets.",
        )


def _are_filler(store: Store, positions: np.ndarray | slice) -> np.ndarray:
    cells = store.tables[0].read(positions)
    numbers, first = cells.numbers, cells.numbers[:, :1]
    is_marker = (first % 1 == 0) & ((first <= 0) | (first >= _LARGE_FILLER))
    is_marked = ((numbers == first) & is_marker).all(1)
    if first.size and is_marked.any():  # there is one filler, where a column of prices has many
        is_marked &= first[:, 0] == pd.Series(first[is_marked, 0], dtype=float).mode()[0]
    found = is_marked | np.isnan(numbers).all(1)
    for codes, levels in zip(cells.codes.T, cells.levels, strict=True):
        found &= [code < 0 or levels[code].lower() in _FILLER_WORDS for code in codes.tolist()]
    return found & np.isnan(cells.times).all(1)


def check_totals(store: Store) -> None:
    """A row of totals becomes a set of one row, whose number is the sum of all the others'."""
    if not store.named or store.shares_rows:
        return
    for table in store.all_tables:
        alone = np.flatnonzero(table.sizes == 1)
        if not len(alone) or table.sizes.sum() > _SPREADSHEET_ROWS:
            continue
        positions = table.positions()
        for field in table.fields_of("number")[:_SUMMED_COLUMNS]:
            candidates = np.nan_to_num(field.read(table.starts[alone]).astype(np.float64))
            best = np.abs(candidates).argmax()
            if _is_total(candidates[best], field.read(positions).astype(np.float64)):
                refuse(
                    "totals",
                    f"Set {store.name_set(alone[best])} looks like a row of totals: its "
                    f"{field.name!r} is the sum of all the other rows'. Drop that row.",
                )
                return


def _is_total(candidate: float, values: np.ndarray) -> bool:
    terms = values[np.abs(values) > 0]
    # Each term of a doubling series is about the sum of those before, but does not stand out.
    if len(terms) <= ENOUGH or np.count_nonzero(3 * np.abs(terms) > abs(candidate)) > 1:
        return False
    return bool(np.isclose(terms.sum() - candidate, candidate, rtol=_ROUNDING, atol=0))
