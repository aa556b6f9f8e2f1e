"""One stored column, and what can be done to it without knowing about sets."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from sksets._data._categories import recode
from sksets._data._limits import check_category_count

Kind = Literal["number", "category", "datetime", "duration"]
Positions = np.ndarray | slice

DATETIME = np.dtype("datetime64[us]")
NO_LEVELS = np.empty(0, dtype=object)
_MISSING: dict[Kind, Any] = {
    "number": np.float32("nan"),
    "category": np.int32(-1),
    "datetime": np.datetime64("NaT", "us"),
    "duration": np.float64("nan"),
}


class Field(NamedTuple):
    """Column ``slot`` of a 2-D ``block``, which columns of one dtype share.

    Numbers keep their dtype, durations are float64 seconds, datetimes are microseconds (UTC
    when there is a ``zone``), and categories are int32 codes into ``levels``.
    """

    name: str
    kind: Kind
    block: np.ndarray
    slot: int = 0
    set_level: bool = False
    # What the values were, where storage hides it: "integer", "boolean", "text" or "blank".
    source: str = ""
    levels: np.ndarray = NO_LEVELS
    zone: str | None = None
    # Numbers read as categories stay where they are: keys[i] has the code key_codes[i].
    keys: np.ndarray | None = None
    key_codes: np.ndarray | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.block.dtype if self.keys is None else np.dtype(np.int32)

    def read(self, positions: Positions = slice(None)) -> np.ndarray:
        values = self.block[:, self.slot][positions]
        if self.keys is None or self.key_codes is None:
            return values
        # NaN sorts after every key, onto the trailing -1 of key_codes.
        return self.key_codes[np.searchsorted(self.keys, values)]

    def holding(self, values: np.ndarray) -> "Field":
        """Return this column with other values, given as ``read`` returns them."""
        return self._replace(block=values[:, None], slot=0, keys=None, key_codes=None)

    def is_missing(self, positions: Positions = slice(None)) -> np.ndarray:
        values = self.read(positions)
        return values < 0 if self.kind == "category" else np.isnan(values)

    def describe(self) -> str:
        if self.kind == "datetime":
            return f"datetimes {'with' if self.zone else 'without'} a time zone"
        return "text or categories" if self.kind == "category" else f"{self.kind}s"


def missing_field(
    name: str, kind: Kind, length: int, *, set_level: bool = False, zone: str | None = None
) -> Field:
    """Return a column with every value missing, which takes no memory."""
    block = np.broadcast_to(_MISSING[kind], (length, 1))
    return Field(name, kind, block, set_level=set_level, source="blank", zone=zone)


def take_rows(block: np.ndarray, positions: Positions) -> np.ndarray:
    # take is the faster gather, but it would first copy a block that is not contiguous.
    if isinstance(positions, slice) or not block.flags.c_contiguous:
        return block[positions]
    return block.take(positions, axis=0)


def group_by_dtype(fields: Sequence[Field]) -> list[list[int]]:
    """Return the positions of the fields that can share a block."""
    groups: dict[tuple, list[int]] = {}
    for position, field in enumerate(fields):
        key = (field.set_level, field.kind == "category", field.dtype)
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def pack(fields: Sequence[Field], order: np.ndarray | None = None) -> list[Field]:
    """Copy columns into one row-major block per dtype, with the elements in ``order``."""
    packed = list(fields)
    for group in group_by_dtype(fields):
        first = fields[group[0]]
        rows = None if first.set_level else order
        columns = [fields[position].read() for position in group]
        block = np.empty((len(first.block if rows is None else rows), len(group)), first.dtype)
        # The strided writes stay in cache when a few rows are filled at a time.
        step = max(1024, 2**16 // len(group))
        for start in range(0, len(block), step):
            span = slice(start, start + step)
            picked = span if rows is None else rows[span]
            for slot, column in enumerate(columns):
                block[span, slot] = take_rows(column, picked)
        for slot, position in enumerate(group):
            packed[position] = fields[position]._replace(
                block=block, slot=slot, keys=None, key_codes=None
            )
    return packed


def unify(parts: Sequence[Field], places: Sequence[str]) -> Field:
    """Return an empty column that can hold all the parts, or refuse parts of different kinds.

    Parts with no value must be marked "blank". The levels of the first part keep their codes.
    """
    known = [(p, place) for p, place in zip(parts, places, strict=True) if p.source != "blank"]
    first, first_place = known[0] if known else (parts[0], places[0])
    for part, place in known:
        if part.describe() != first.describe():
            raise ValueError(
                f"Column {first.name!r} holds {part.describe()} in {place}, but "
                f"{first.describe()} in {first_place}. Give it one type everywhere."
            )
    dtype = np.result_type(first.dtype, *{part.dtype for part, _ in known})
    if first.kind == "number" and dtype.kind != "f" and len(known) < len(parts):
        dtype = np.dtype(np.float64)
    sources = {part.source for part, _ in known} or {"blank"}
    levels = pd.unique(np.concatenate([first.levels[:0], *(part.levels for part, _ in known)]))
    check_category_count(len(levels), first.name)
    return first.holding(np.empty(0, dtype))._replace(
        levels=levels, source=sources.pop() if len(sources) == 1 else ""
    )


def level_mapping(part: Field, unified: Field) -> np.ndarray:
    """Return the unified code of each of the part's levels."""
    return pd.Index(unified.levels, dtype=object).get_indexer(pd.Index(part.levels, dtype=object))


def convert(part: Field, positions: Positions, unified: Field, mapping: np.ndarray) -> np.ndarray:
    """Read values of a part as its unified column stores them."""
    values = part.read(positions)
    if part.source == "blank":
        return np.full(len(values), _MISSING[unified.kind], dtype=unified.dtype)
    if part.kind == "category":
        return recode(values, mapping)
    return values.astype(unified.dtype, copy=False)


def concatenate(parts: Sequence[Field], places: Sequence[str]) -> Field:
    """Join the parts of one column. A part with no value fits any kind."""
    if len(parts) == 1:
        return parts[0]
    parts = [part._replace(source="blank") if part.is_missing().all() else part for part in parts]
    unified = unify(parts, places)
    index = pd.Index(unified.levels, dtype=object)
    values = [
        convert(part, slice(None), unified, index.get_indexer(pd.Index(part.levels, dtype=object)))
        for part in parts
    ]
    return unified.holding(np.concatenate(values))


def to_pandas(field: Field, positions: Positions) -> Any:
    """Return values as a numpy or pandas array of their natural type."""
    values = field.read(positions)
    if field.kind == "category":
        used = np.unique(values[values >= 0])
        used = used[np.argsort(field.levels[used])]
        mapping = np.full(len(field.levels), -1)
        mapping[used] = np.arange(len(used))
        return pd.Categorical.from_codes(recode(values, mapping), field.levels[used])
    if field.kind == "duration":
        return np.round(values * 1e6).astype("timedelta64[us]")
    if field.zone:
        return pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(field.zone).array
    return values
