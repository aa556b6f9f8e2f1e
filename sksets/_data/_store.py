"""The ragged layout behind a SetArray: flat columns, offsets, and a choice of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data._cells import CellReader
from sksets._data._field import Field, Positions, take_rows

_CHUNK_CELLS = 2**18
_MAX_LINEAGE = 8


class Mapping(NamedTuple):
    """The folder whose files a store maps."""

    path: str
    token: str
    blocks: tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Store:
    fields: tuple[Field, ...]
    offsets: np.ndarray  # stored set i owns the positions offsets[i]:offsets[i + 1]
    named: bool = False
    flat: bool = False
    ids: pd.Index | None = None  # one per stored set
    origin: pd.Index | None = None  # each stored element's row in the table it came from
    mapping: Mapping | None = None
    rows: np.ndarray | None = None  # the stored sets in view; None is all of them
    # The places that these sets had in the containers they were taken from. A pandas y that
    # was split along with them has one of these as its index.
    lineage: tuple[np.ndarray, ...] = ()

    def __len__(self) -> int:
        return len(self.offsets) - 1 if self.rows is None else len(self.rows)

    @property
    def set_positions(self) -> Positions:
        return slice(0, len(self)) if self.rows is None else self.rows

    @cached_property
    def starts(self) -> np.ndarray:
        return _read_only(self.offsets[self.set_positions])

    @cached_property
    def sizes(self) -> np.ndarray:
        return _read_only(self.offsets[1:][self.set_positions] - self.starts)

    @cached_property
    def element_reader(self) -> CellReader:
        return CellReader(self.level(False), int(self.offsets[-1]))

    @cached_property
    def set_reader(self) -> CellReader:
        return CellReader(self.level(True), len(self.offsets) - 1)

    def level(self, set_level: bool) -> list[Field]:
        return [field for field in self.fields if field.set_level == set_level]

    def take(self, rows: np.ndarray) -> "Store":
        """Return a view of some sets, given by non-negative positions."""
        lineage: tuple[np.ndarray, ...] = ()
        if self.ids is not None and self.ids.dtype.kind in "iuf":
            kept = self.lineage[:2] + self.lineage[2:][-_MAX_LINEAGE:]
            lineage = (*(places[rows] for places in kept), rows)
        return replace(self, rows=rows if self.rows is None else self.rows[rows], lineage=lineage)

    def element_positions(self) -> Positions:
        if self.rows is None:
            return slice(0, int(self.offsets[-1]))
        return expand(self.starts, self.sizes)

    def chunks(self, step: int) -> Iterator[tuple[Positions, int, np.ndarray]]:
        """Yield the elements ``step`` at a time: positions, first set, and count per set."""
        ends = np.cumsum(self.sizes)
        begins = ends - self.sizes
        total = int(ends[-1]) if len(ends) else 0
        for low in range(0, total, step):
            high = min(low + step, total)
            first = int(ends.searchsorted(low, "right"))
            sets = slice(first, int(ends.searchsorted(high)) + 1)
            entered = np.maximum(begins[sets], low)
            counts = np.minimum(ends[sets], high) - entered
            if self.rows is None:
                yield slice(low, high), first, counts
            else:
                yield expand(self.starts[sets] + entered - begins[sets], counts), first, counts

    def spans(self, set_level: bool, width: int = 1) -> Iterator[Positions]:
        """Yield the positions of one level in pieces of bounded memory."""
        step = max(1, _CHUNK_CELLS // max(width, 1))
        if self.rows is None:
            total = len(self) if set_level else int(self.offsets[-1])
            yield from (slice(low, min(low + step, total)) for low in range(0, total, step))
        elif set_level:
            yield from (self.rows[low : low + step] for low in range(0, len(self), step))
        else:
            yield from (positions for positions, _, _ in self.chunks(step))

    def is_blank(self, field: Field) -> bool:
        """Tell whether a column has no value in the sets in view."""
        if field.set_level or (len(self) and self.sizes[0]):
            first = self.set_positions if field.set_level else self.starts[:1]
            if not field.is_missing(first).all():
                return False
        return all(field.is_missing(span).all() for span in self.spans(field.set_level, 64))

    def compact(self) -> "Store":
        """Return the sets in view as a store of their own."""
        if self.rows is None:
            return self
        positions = self.element_positions()
        blocks: dict[int, np.ndarray] = {}
        for field in self.fields:
            if id(field.block) not in blocks:
                rows = self.rows if field.set_level else positions
                blocks[id(field.block)] = take_rows(field.block, rows)
        return replace(
            self,
            fields=tuple(field._replace(block=blocks[id(field.block)]) for field in self.fields),
            offsets=offsets_of(self.sizes),
            ids=None if self.ids is None else self.ids[self.rows],
            origin=None if self.origin is None else self.origin[positions],
            mapping=None,
            rows=None,
        )

    def name_set(self, stored: int) -> str:
        """Name a stored set for a message, by id when it has one."""
        if self.ids is not None:
            return repr(self.ids[stored : stored + 1].tolist()[0])
        return str(stored if self.rows is None else int(np.argmax(self.rows == stored)))

    def check_values(self) -> "Store":
        """Refuse infinities, and the codes without a level that a damaged folder can hold."""
        seen = set()
        for field in self.fields:
            if self.mapping is not None and field.kind == "category":
                self._check_codes(field)
            if id(field.block) not in seen and field.block.dtype.kind == "f":
                seen.add(id(field.block))
                for span in self.spans(field.set_level, field.block.shape[1]):
                    if np.isinf(take_rows(field.block, span)).any():
                        self._refuse_infinity(field.block, span)
        return self

    def _check_codes(self, field: Field) -> None:
        for span in self.spans(field.set_level):
            codes = field.read(span)
            if codes.min() < -1 or codes.max() >= len(field.levels):
                raise ValueError(
                    f"The saved sets are damaged: column {field.name!r} holds an unknown "
                    "category. Save them again."
                )

    def _refuse_infinity(self, block: np.ndarray, span: Positions) -> None:
        for field in (field for field in self.fields if field.block is block):
            found = np.flatnonzero(np.isinf(block[span, field.slot]))
            if len(found):
                stored = span.start + found[0] if isinstance(span, slice) else span[found[0]]
                if not field.set_level:
                    stored = self.offsets.searchsorted(stored, "right") - 1
                raise ValueError(
                    f"Set {self.name_set(int(stored))} contains infinity in column "
                    f"{field.name!r}. Replace it with a finite number, or NaN for a missing value."
                )


def offsets_of(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    offsets[1:] = sizes
    return offsets.cumsum(out=offsets)


def expand(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + size)`` for every start and size."""
    positions = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    positions += np.arange(len(positions))
    return positions


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
