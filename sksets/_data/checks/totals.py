"""A warning about a spreadsheet's row of totals, which becomes a set of its own."""

import numpy as np

from sksets._data.checks.warning import warn_of_data
from sksets._data.store.store import Store

_MAX_ROWS = 2**20  # that a spreadsheet holds
_MAX_COLUMNS = 64
_MIN_TERMS = 20  # fewer small integers may add up to another by chance


def check_totals(store: Store) -> None:
    if not store.named or store.flat or store.cutoffs is not None:
        return
    for table in store.all_tables:
        sizes = table.stops - table.starts
        alone = np.flatnonzero(sizes == 1)
        if not len(alone) or sizes.sum() > _MAX_ROWS:
            continue
        positions = table.positions()
        for field in [field for field in table.fields if field.kind == "number"][:_MAX_COLUMNS]:
            candidates = np.nan_to_num(field.read(table.starts[alone]).astype(np.float64))
            best = np.abs(candidates).argmax()
            if _is_total(candidates[best], field.read(positions).astype(np.float64)):
                warn_of_data(
                    f"Set {store.name_set(alone[best])} looks like a row of totals: its "
                    f"{field.name!r} is the sum of all the other rows'. Drop that row."
                )
                return


def _is_total(candidate: float, values: np.ndarray) -> bool:
    terms = values[np.abs(values) > 0]
    # Each term of a doubling series is about the sum of those before, but does not stand out.
    if len(terms) <= _MIN_TERMS or np.count_nonzero(3 * np.abs(terms) > abs(candidate)) > 1:
        return False
    return bool(np.isclose(terms.sum() - candidate, candidate, rtol=1e-6, atol=0))
