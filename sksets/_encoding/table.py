"""The encoder of one table: its kinds' encoders side by side, and what its time adds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Clock, Store, Table
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import ABSENT, Coded, KindEncoder, KindInput
from sksets._encoding.level_scales import LevelScale
from sksets._encoding.projections import Projection
from sksets._encoding.scaling import NumberScaler
from sksets._encoding.timing import Timing
from sksets._stored import Stored


class Columns(NamedTuple):
    """What the networks read of some rows."""

    numbers: np.ndarray  # (n_rows, width)
    codes: np.ndarray  # (n_rows, len(n_levels))


@dataclass
class Unscaled:
    """The `Parts` of all the kinds, side by side."""

    raw: np.ndarray
    ready_parts: list[np.ndarray | Coded]
    codes: np.ndarray

    @cached_property
    def ready(self) -> np.ndarray:
        parts = (p.distinct[p.codes] if isinstance(p, Coded) else p for p in self.ready_parts)
        return np.hstack([self.raw[:, :0], *parts])


@dataclass
class TableEncoder(Stored):
    kinds: dict[str, KindEncoder]
    scaler: NumberScaler
    level_scales: list[LevelScale]
    has_null: bool  # whether a flag marks the null row, which an empty set reads
    projections: list[Projection]
    # These two give columns that depend on the set, so they follow the table's own `width`.
    # A match is a field of the table, and its namesake among the features, such as a candidate.
    matches: list[tuple[int, int]]
    timing: Timing | None

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each part lies among the encoded numbers."""
        return _side_by_side(
            {
                "scaled": self.scaler.width,
                "scaled by level": len(self.level_scales),
                **{name: kind.width.ready for name, kind in self.kinds.items()},
                "null": self.has_null,
            }
        )

    @property
    def width(self) -> int:
        return self.slices["null"].stop

    @cached_property
    def n_levels(self) -> list[int]:
        return [n for kind in self.kinds.values() for n in kind.width.n_levels]

    def scaled(self, rows: Unscaled, dtype: Any) -> Columns:
        """The columns of these rows, and last the null row, so that attention always has a key."""
        slices = self.slices
        numbers = np.zeros((len(rows.raw) + 1, self.width), dtype)
        numbers[-1, slices["null"]] = 1
        real = numbers[:-1]
        self.scaler.transform(rows.raw, real[:, slices["scaled"]])
        for column, scale in enumerate(self.level_scales, slices["scaled by level"].start):
            real[:, column] = scale.transform(rows.raw, rows.codes, self.scaler.tails)
        real[:, slices["scaled by level"].stop : slices["null"].start] = rows.ready
        return Columns(numbers, with_null_row(rows.codes))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kinds = {name: KINDS[name].from_state(own) for name, own in state["kinds"].items()}
        return super().from_state(state | {"kinds": kinds})


def read_unscaled(kinds: dict[str, KindEncoder], table: Table, store: Store) -> Unscaled:
    """All the rows that the sets hold in one of their tables, with the kinds side by side."""
    clock, positions = Clock(store), table.positions()
    cells = table.read(positions)
    features = store.features.read() if table.time is None else None
    dates = clock.dates(table, positions, table.owners()) if clock.has_dates else None
    given = KindInput(cells, table.sizes, features, dates)
    parts = [kind.transform(given) for kind in kinds.values()]

    def joined(arrays: list[np.ndarray], dtype: Any) -> np.ndarray:
        found = [array for array in arrays if array is not ABSENT]
        if len(found) == 1:  # wide tables are all numbers, which need no copy
            return found[0]
        return np.hstack([np.empty((len(cells.numbers), 0), dtype), *found])

    raw = joined([part.raw for part in parts], np.float32)
    ready: list[np.ndarray | Coded] = []
    for own in (part.ready for part in parts if part.ready is not ABSENT):
        ready += own if isinstance(own, list) else [own]
    return Unscaled(raw, ready, joined([part.codes for part in parts], np.int32))


def with_null_row(values: np.ndarray) -> np.ndarray:
    """With a last row of zeros: the unknown level, the key of no level, or the mean of a score."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])


def own_columns(kinds: dict[str, KindEncoder]) -> dict[str, range]:
    """For each kind, the raw numbers that stand for its columns: not the phases of a date, say.

    Their standard scores have the same positions among the encoded numbers.
    """
    slices = _side_by_side({name: kind.width.raw for name, kind in kinds.items()})
    return {name: range(s.start, s.stop)[: kinds[name].n_columns] for name, s in slices.items()}


def _side_by_side(widths: dict[str, int]) -> dict[str, slice]:
    stops = accumulate(map(int, widths.values()))
    return {
        name: slice(stop - widths[name], stop) for name, stop in zip(widths, stops, strict=True)
    }
