"""The encoder of one table: its kinds' encoders, side by side."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Clock, Store, Table, hash_rows
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import KindEncoder, Parts, Rows
from sksets._encoding.kinds.categories import count_repeats
from sksets._encoding.level_scales import LevelScale
from sksets._encoding.scaling import NumberScaler
from sksets._stored import Stored


class EncodedTable(NamedTuple):
    numbers: np.ndarray  # (n_rows, width)
    codes: np.ndarray  # (n_rows, len(n_levels))


@dataclass
class TableEncoder(Stored):
    kinds: dict[str, KindEncoder]
    scaler: NumberScaler
    level_scales: list[LevelScale]
    counts_rows: bool  # whether to tell each row how many equal rows its set has
    has_null: bool  # whether an empty set gets one flagged row, so that attention has a key

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each part lies among the encoded numbers."""
        return _side_by_side(
            {
                "scaled": self.scaler.width,
                "scaled by level": len(self.level_scales),
                **{name: kind.width.ready for name, kind in self.kinds.items()},
                "repeats": self.counts_rows,
                "null": self.has_null,
            }
        )

    @property
    def width(self) -> int:
        return self.slices["null"].stop

    @cached_property
    def n_levels(self) -> list[int]:
        return [n for kind in self.kinds.values() for n in kind.width.n_levels]

    def transform(self, rows: Rows, out: EncodedTable) -> None:
        """Fill `out`, which has a row for each of `rows` and for each null row."""
        if len(out.numbers) == len(rows.cells.numbers):
            self._fill(rows, out)
            return
        real = (rows.sizes > 0).repeat(np.maximum(rows.sizes, 1))
        filled = self.empty(len(rows.cells.numbers), out.numbers.dtype)
        self._fill(rows, filled)
        out.numbers[real], out.codes[real] = filled
        out.numbers[~real] = out.codes[~real] = 0
        out.numbers[~real, self.slices["null"]] = 1

    def unscaled(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The raw numbers, the codes and the ready numbers."""
        parts = {name: kind.transform(rows) for name, kind in self.kinds.items()}
        raw, codes = join_parts(parts, len(rows.cells.numbers))
        ready = [part.ready for part in parts.values() if part.ready is not None]
        return raw, codes, np.concatenate([raw[:, :0], *ready], axis=1)

    def empty(self, n_rows: int, dtype: Any) -> EncodedTable:
        return EncodedTable(
            np.empty((n_rows, self.width), dtype), np.empty((n_rows, len(self.n_levels)), np.int32)
        )

    def null_row(self, dtype: Any) -> EncodedTable:
        """The row of an empty set."""
        numbers = np.zeros((1, self.width), dtype)
        numbers[:, self.slices["null"]] = 1
        return EncodedTable(numbers, np.zeros((1, len(self.n_levels)), np.int32))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kinds = {name: KINDS[name].from_state(own) for name, own in state["kinds"].items()}
        return super().from_state(state | {"kinds": kinds})

    def _fill(self, rows: Rows, out: EncodedTable) -> None:
        slices, numbers = self.slices, out.numbers
        parts = {name: kind.transform(rows) for name, kind in self.kinds.items()}
        raw, out.codes[:] = join_parts(parts, len(numbers))
        self.scaler.transform(raw, numbers[:, slices["scaled"]])
        for column, scale in enumerate(self.level_scales, slices["scaled by level"].start):
            numbers[:, column] = scale.transform(raw, out.codes, self.scaler.tails)
        for name, part in parts.items():
            if part.ready is not None:
                numbers[:, slices[name]] = part.ready
        if self.counts_rows:
            repeats = count_repeats(hash_rows(rows.cells), rows.sizes)
            numbers[:, slices["repeats"]] = 1 / repeats[:, None]
        numbers[:, slices["null"]] = 0


def read_rows(table: Table, store: Store) -> Rows:
    """All the rows that the sets hold in one of their tables."""
    positions = table.positions()
    cells = table.read(positions)
    if not store.is_history:
        return Rows(cells, table.sizes, cells if table is store.features else store.features.read())
    clock, owners = Clock(store), table.owners()
    dates = clock.dates(table, positions, owners) if clock.has_dates else None
    return Rows(cells, table.sizes, None, dates)


def join_parts(parts: dict[str, Parts], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The raw numbers and the codes of all kinds. A single part is not copied."""

    def joined(arrays: list[np.ndarray | None], dtype: type) -> np.ndarray:
        given = [array for array in arrays if array is not None] or [np.empty((n_rows, 0), dtype)]
        return np.concatenate(given, axis=1) if len(given) > 1 else given[0]

    raw, codes = [part.raw for part in parts.values()], [part.codes for part in parts.values()]
    return joined(raw, np.float32), joined(codes, np.int32)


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
