"""Planning the sets that lie between those of a pool, and predicting them."""

from collections.abc import Callable, Iterable

import numpy as np

from sksets._data import BATCH_CELLS, Mix, Pick, Store, hash_values, mixed, row_hashes

Respond = Callable[[Store], np.ndarray]

OWN = -1  # where `pool_with` puts the set being explained, after the reference sets


def predict_mixes(pool: Store, mixes: Iterable[Mix], respond: Respond) -> np.ndarray:
    """The response to each mix. They are built in batches, so that memory is bounded."""
    found, batch, n_rows = list[np.ndarray](), [], 0
    for mix in mixes:
        batch.append(mix)
        n_rows += sum(len(pick.rows) for pick in mix)
        if n_rows * pool.width > BATCH_CELLS:
            found.extend(respond(mixed(pool, batch)))
            batch, n_rows = [], 0
    if batch:
        found.extend(respond(mixed(pool, batch)))
    return np.array(found, float)


class Pool:
    """Sets that follow each other in their tables, and the picks that can be made of them.

    Throughout, `k` is the position of a set and `j` that of a table. The set-level features are
    the last table, and a table with no time has all its rows at time zero.
    """

    def __init__(self, sets: Store):
        self.sets, self.tables = sets, sets.all_tables
        self.sizes = np.array([table.sizes for table in self.tables])  # (n_tables, n_sets)
        self.times = [
            np.zeros(table.n_rows) if table.time is None else table.time.read()
            for table in self.tables
        ]
        self.hashes = [  # equal for equal rows
            hash_values(row_hashes(table), times.astype(float))
            for table, times in zip(self.tables, self.times, strict=True)
        ]
        # For each key, its place among the features and the names of the columns that it matches.
        self.matches = {
            place: {field.name for _, field in sets.matched_with(key.name)}
            for place, key in enumerate(sets.features.keys, len(sets.features.fields))
        }
        self._orders = [
            np.lexsort((self.hashes[j], self.times[j], table.owners()))
            for j, table in enumerate(self.tables)
        ]

    def rows(self, k: int, j: int) -> np.ndarray:
        """A set's rows by time and then by content, so that the user's order changes nothing."""
        return self._orders[j][self.tables[j].starts[k] : self.tables[j].stops[k]]

    def lenders(self, k: int, j: int) -> list[int]:
        """The reference sets that have rows in a table, from those that predict most like set `k`.

        They ascend in their predictions. If none has a row, the set being explained lends its own.
        """
        filled = np.flatnonzero(self.sizes[j, :OWN])
        return filled[np.abs(filled - k).argsort(kind="stable")].tolist() or [OWN]

    def mix(self, k: int, sizes: np.ndarray) -> Mix:
        """A set, with each of its tables brought to a size, and its one row of features."""
        return [self.resized(j, self.rows(k, j), size) for j, size in enumerate([*sizes, 1])]

    def resized(self, j: int, rows: np.ndarray, size: int) -> Pick:
        """Evenly spaced rows from the first to the last, which repeat if there are too few.

        Times do not repeat, as a model would read that as a few huge events. More rows make more
        events, of the same size and over the same span.
        """
        chosen = rows[((np.arange(size) + 0.5) * len(rows) / max(size, 1)).astype(int)]
        if self.tables[j].time is None or size in (0, len(rows)):
            return Pick(chosen, self.times[j][chosen])
        times = self.times[j][rows]
        ages = (times[-1] - np.unique(times)[::-1]).astype(float)  # of the events
        n_events = max(1, round(len(ages) * size / len(rows)))
        if len(ages) == 1:  # a lone event has no span, so its copies reach back by the usual one
            ages = np.array([0, self._usual_span(j)])
        of_events = np.interp(np.linspace(0, len(ages) - 1, n_events), np.arange(len(ages)), ages)
        of_rows = of_events[np.arange(size) * n_events // size][::-1]
        of_rows = of_rows if times.dtype.kind == "f" else of_rows.round().astype(np.int64)
        return Pick(chosen, (times[-1] - of_rows).astype(times.dtype))

    def with_column(self, mix: Mix, j: int, column: int, donor: Pick) -> Mix:
        """The mix, with one more of a table's columns or keys from a pick with as many rows."""
        n_fields = len(self.tables[j].matchable)
        if column == n_fields:  # the time
            pick = mix[j]._replace(times=donor.times)
        else:
            is_donated = mix[j].is_donated | (np.arange(n_fields) == column)
            pick = mix[j]._replace(donors=donor.rows, is_donated=is_donated)
        return [*mix[:j], pick, *mix[j + 1 :]]

    def _usual_span(self, j: int) -> float:
        filled = self.tables[j].take(np.flatnonzero(self.sizes[j]))
        spans = self.times[j][filled.stops - 1] - self.times[j][filled.starts]
        return float(np.median(spans.astype(float)))
