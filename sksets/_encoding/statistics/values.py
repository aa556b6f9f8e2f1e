"""The numbers of a table's rows that statistics are taken of, by name."""

from typing import NamedTuple

import numpy as np

from sksets._encoding.runs import opens_run
from sksets._encoding.table import with_null_row
from sksets._encoding.table_rows import TableRows


class Values(NamedTuple):
    """Each has a row for each row of the table, the null row included."""

    numbers: np.ndarray  # with NaN for missing
    filled: np.ndarray  # with zero instead
    known: np.ndarray  # ones where they are not missing. With no gaps, one column serves them all


class RowValues:
    """Each is computed once for a batch, when a statistic first asks for it."""

    def __init__(self, rows: TableRows, apparent_sizes: np.ndarray):
        self.rows, self.codes = rows, with_null_row(rows.unscaled.codes)
        self.ones = np.ones((len(self.codes), 1))
        # Neighbouring sets with the same rows and cutoff, as candidates have, are computed once.
        sizes = rows.table.sizes
        is_distinct = opens_run(rows.starts, sizes, rows.now)
        self.distinct_sets, self.span_of_set = np.flatnonzero(is_distinct), is_distinct.cumsum() - 1
        self._all_differ = is_distinct.all()
        # Sums are those that the sets would have at their apparent sizes.
        self.stretch = (np.maximum(apparent_sizes, 1) / np.maximum(sizes, 1))[is_distinct, None]
        self._known: dict[tuple[str, int | None], Values] = {}

    def by_set(self, by_span: np.ndarray) -> np.ndarray:
        """From a row for each distinct set to one for each set."""
        return by_span if self._all_differ else by_span.take(self.span_of_set, axis=0)

    def get(self, name: str, column: int | None = None) -> Values:
        """All the columns of some values, or just one."""
        if (name, column) not in self._known:
            numbers = self._compute(name) if column is None else self.get(name).numbers[:, [column]]
            missing = np.isnan(numbers)
            values = Values(numbers, numbers, self.ones)
            if missing.any():
                values = Values(numbers, np.where(missing, 0, numbers), 1.0 - missing)
            self._known[name, column] = values
        return self._known[name, column]

    def _compute(self, name: str) -> np.ndarray:
        """Stored models refer to these names."""
        match name:
            case "ones":
                return self.ones
            case "real":  # one for each row but the null row
                return with_null_row(self.ones[1:])
            case "events":  # one for the first row of each event
                return self.rows.opens[:, None].astype(np.float64)
            case "scaled":  # what the networks read
                return self.rows.scaled.numbers.astype(np.float64, copy=False)
            case "ready":  # the part of that which needed no scaling: phases and text
                return with_null_row(self.rows.unscaled.ready)
            case "raw":  # in the user's units
                return with_null_row(self.rows.unscaled.raw).astype(np.float64, copy=False)
            case "missing":
                return np.isnan(self.get("raw").numbers).astype(np.float64)

        raw, projections = self.get("raw").numbers, self.rows.encoder.projections
        is_wide = np.zeros(raw.shape[1], bool)
        for projection in projections:
            is_wide[projection.columns] = True
        if name == "wide":  # the raw components of wide vectors
            return raw[:, is_wide]
        # "reduced": the other raw numbers, and the principal components of those vectors
        return np.hstack([raw[:, ~is_wide], *(raw[:, p.columns] @ p.axes for p in projections)])
