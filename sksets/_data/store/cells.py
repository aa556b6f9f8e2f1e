"""Gathering stored columns into the arrays that models read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sksets._data.store.field import Field, Positions, take_rows
from sksets._data.store.times import on_one_scale, wall_clock


class Cells(NamedTuple):
    """Some rows as 2-D arrays, with the columns of each kind in order. Never write to them."""

    numbers: np.ndarray  # numbers, durations in seconds, and vectors; NaN is missing
    codes: np.ndarray  # int32 indices into the levels; -1 is missing
    levels: list[np.ndarray]  # the strings of each category column, used in these rows or not
    times: np.ndarray  # float64 UTC seconds since the epoch
    clock: np.ndarray  # the same, as read on a wall clock in the column's time zone

    @property
    def values(self) -> np.ndarray:
        """The numbers, and then the times."""
        return np.hstack([self.numbers, self.times]) if self.times.shape[1] else self.numbers


class CellReader:
    """Reads the columns of one table, with one gather per matrix."""

    def __init__(self, fields: Sequence[Field], length: int) -> None:
        self.length = length
        self.categories = [field for field in fields if field.kind == "category"]
        self.datetimes = [field for field in fields if field.kind == "datetime"]
        numbers = [field for field in fields if field.kind in ("number", "duration", "vector")]
        self.n_numbers = sum(field.width for field in numbers)
        self.runs = _runs(numbers)
        single = all(matrix.dtype in (np.float16, np.float32) for matrix, _, _ in self.runs)
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def read(self, positions: Positions) -> Cells:
        n = len(range(self.length)[positions]) if isinstance(positions, slice) else len(positions)
        codes = np.empty((n, len(self.categories)), dtype=np.int32)
        for j, field in enumerate(self.categories):
            codes[:, j] = field.read(positions)
        times, clock = np.empty((2, n, len(self.datetimes)))
        for j, field in enumerate(self.datetimes):
            values = field.read(positions)
            times[:, j] = on_one_scale(values)
            clock[:, j] = on_one_scale(wall_clock(values, field.zone))
        levels = [field.levels for field in self.categories]
        return Cells(self._numbers(positions, n), codes, levels, times, clock)

    def _numbers(self, positions: Positions, n: int) -> np.ndarray:
        if len(self.runs) == 1:
            matrix, slots, _ = self.runs[0]
            return take_rows(matrix, positions)[:, slots].astype(self.dtype, copy=False)
        numbers = np.empty((n, self.n_numbers), dtype=self.dtype)
        for matrix, slots, targets in self.runs:
            numbers[:, targets] = take_rows(matrix, positions)[:, slots]
        return numbers


def _runs(fields: Sequence[Field]) -> list[tuple[np.ndarray, Positions, Positions]]:
    """For each matrix: itself, the slots to read, and their places among all the numbers."""
    runs: dict[int, tuple[np.ndarray, list[int], list[int]]] = {}
    done = 0
    for field in fields:
        _, slots, targets = runs.setdefault(id(field.matrix), (field.matrix, [], []))
        slots += range(field.slot, field.slot + field.width)
        targets += range(done, done + field.width)
        done += field.width
    return [(matrix, _index(slots), _index(targets)) for matrix, slots, targets in runs.values()]


def _index(positions: list[int]) -> Positions:
    """A slice where that is possible, since it copies nothing."""
    start, stop = positions[0], positions[0] + len(positions)
    return slice(start, stop) if positions == list(range(start, stop)) else np.array(positions)
