"""New sets that take some columns from one set and the rest from another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksets._data.store.ages import Clock
from sksets._data.store.field import pack
from sksets._data.store.mixing import at_first_cutoff
from sksets._data.store.store import Store
from sksets._data.store.table import Table


class Rows(NamedTuple):
    """Some rows of a pool's table, and the times that they are to have."""

    positions: np.ndarray
    times: np.ndarray | None


class Splice(NamedTuple):
    """One table of one set. Both sides have the same number of rows."""

    theirs: Rows
    ours: Rows
    is_ours: np.ndarray  # for each of the table's `columns`


def resampled(table: Table, positions: np.ndarray, size: int, usual_span: float = 0.0) -> Rows:
    """Evenly spaced rows from the first to the last, which repeat if there are too few.

    Times do not repeat: more rows make more events, of the same size and over the same span. A lone
    event has no span, so its copies reach back by `usual_span`, in the times' own unit.
    """
    chosen = positions[((np.arange(size) + 0.5) * len(positions) / max(size, 1)).astype(int)]
    if table.time is None:
        return Rows(chosen, None)
    times = table.time.read(positions)
    if size in (0, len(positions)):
        return Rows(chosen, times[:size])
    ages = (times[-1] - np.unique(times)[::-1]).astype(float)
    n_events = max(1, round(len(ages) * size / len(positions)))
    ages = ages if len(ages) > 1 else np.array([0, usual_span])
    of_events = np.interp(np.linspace(0, len(ages) - 1, n_events), np.arange(len(ages)), ages)
    of_rows = of_events[np.arange(size) * n_events // size][::-1]
    of_rows = of_rows if times.dtype.kind == "f" else of_rows.round().astype(np.int64)
    return Rows(chosen, (times[-1] - of_rows).astype(times.dtype))


def spliced(pool: Store, sets: Sequence[Sequence[Splice]]) -> Store:
    """Each set has a splice for each of the pool's `all_tables`."""
    has_dates = Clock(pool).has_dates
    by_table = zip(pool.all_tables, zip(*sets, strict=True), strict=True)
    return at_first_cutoff(pool, [_table(table, own, has_dates) for table, own in by_table])


def _table(table: Table, splices: Sequence[Splice], has_dates: bool) -> Table:
    sizes = [len(splice.theirs.positions) for splice in splices]
    theirs = _joined([splice.theirs for splice in splices])
    ours = _joined([splice.ours for splice in splices])
    is_ours = np.array([splice.is_ours for splice in splices]).T.repeat(sizes, axis=1)
    time = None
    if table.time is not None:
        time = table.time.holding(np.where(is_ours[-1], ours.times, theirs.times))  # type: ignore[arg-type]
    fields = []
    for field, own in zip(table.fields, is_ours, strict=False):
        positions = np.where(own, ours.positions, theirs.positions)
        values = field.read(positions)
        if table.time and time and has_dates and field.kind == "datetime":
            values = values + (time.read() - table.time.read(positions))  # it moves with its row
        fields.append(field.holding(values))
    return replace(Table.from_sizes(table.name, pack(fields), sizes), time=time)


def _joined(parts: list[Rows]) -> Rows:
    times = [part.times for part in parts if part.times is not None]
    positions = np.concatenate([part.positions for part in parts])
    return Rows(positions, np.concatenate(times) if times else None)
