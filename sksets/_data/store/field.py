"""One stored column, and what can be done to it without knowing about sets."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_category_count
from sksets._data.store.categories import recode
from sksets._data.store.times import in_zone, warn_of_several_zones

Kind = Literal["number", "category", "datetime", "duration", "vector"]
Positions = np.ndarray | slice

_MISSING: dict[Kind, Any] = {
    "number": np.float32("nan"),
    "category": np.int32(-1),
    "datetime": np.datetime64("NaT", "us"),
    "duration": np.float64("nan"),
    "vector": np.float32("nan"),
}


class Field(NamedTuple):
    """Column ``slot`` of a 2-D ``matrix``, which columns of one dtype share.

    Numbers keep their dtype, durations are float64 seconds, datetimes are microseconds (UTC
    when there is a ``zone``), and categories are int32 codes into ``levels``. A column of
    vectors has a whole matrix of floats to itself.
    """

    name: str
    kind: Kind
    matrix: np.ndarray
    slot: int = 0
    # What the values were, where storage hides it: "integer", "boolean", "blank", "text", or
    # "categorical" for text in a type that says that it is a category.
    source: str = ""
    levels: np.ndarray = np.empty(0, dtype=object)
    zone: str | None = None
    # Numbers read as categories stay where they are: keys[i] has the code key_codes[i].
    keys: np.ndarray | None = None
    key_codes: np.ndarray | None = None
    is_text: bool = False  # whether a fit is to read this category's levels as words too

    @property
    def width(self) -> int:
        return self.matrix.shape[1] if self.kind == "vector" else 1

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype if self.keys is None else np.dtype(np.int32)

    @property
    def holds_text(self) -> bool:
        return self.source in ("text", "categorical")

    @property
    def matrix_key(self) -> Hashable:
        """It is equal for the columns that can share a matrix."""
        return id(self) if self.kind == "vector" else (self.kind == "category", self.dtype)

    def read(self, positions: Positions = slice(None)) -> np.ndarray:
        if self.kind == "vector":
            return take_rows(self.matrix, positions)
        values = self.matrix[:, self.slot][positions]
        if self.keys is None or self.key_codes is None:
            return values
        # NaN sorts after every key, onto the trailing -1 of key_codes.
        return self.key_codes[np.searchsorted(self.keys, values)]

    def holding(self, values: np.ndarray) -> "Field":
        """Return this column with other values, given as ``read`` returns them."""
        matrix = values[:, None] if values.ndim == 1 else values
        return self._replace(matrix=matrix, slot=0, keys=None, key_codes=None)

    def detached(self, positions: Positions) -> "Field":
        """A copy of some rows. A category keeps only their levels, in ascending order."""
        values = np.array(self.read(positions))
        if self.kind != "category":
            return self.holding(values)
        used = np.unique(values[values >= 0])
        mapping = np.full(len(self.levels), -1)
        levels, mapping[used] = np.unique(self.levels[used], return_inverse=True)
        return self.holding(recode(values, mapping))._replace(levels=levels)

    def is_missing(self, positions: Positions = slice(None)) -> np.ndarray:
        values = self.read(positions)
        if self.kind == "vector":
            return np.isnan(values).all(1)
        return values < 0 if self.kind == "category" else np.isnan(values)

    def present(self, positions: Positions) -> np.ndarray:
        """The values that are not missing."""
        return self.read(positions)[~self.is_missing(positions)]

    def describe(self) -> str:
        if self.kind == "datetime":
            return f"datetimes {'with' if self.zone else 'without'} a time zone"
        if self.kind == "vector":
            return f"vectors of {self.width} numbers"
        return "text or categories" if self.kind == "category" else f"{self.kind}s"


def missing_field(
    name: str, kind: Kind, length: int, *, zone: str | None = None, width: int = 1
) -> Field:
    """Return a column with every value missing, which takes no memory."""
    matrix = np.broadcast_to(_MISSING[kind], (length, width))
    return Field(name, kind, matrix, source="blank", zone=zone)


def object_array(values: Collection[Any]) -> np.ndarray:
    """Return a 1-D object array, where np.array would look inside the values."""
    return np.fromiter(values, dtype=object, count=len(values))


def take_rows(matrix: np.ndarray, positions: Positions) -> np.ndarray:
    # take is the faster gather, but it would first copy a matrix that is not contiguous.
    if isinstance(positions, slice) or not matrix.flags.c_contiguous:
        return matrix[positions]
    return matrix.take(positions, axis=0)


def pack(fields: Sequence[Field], order: np.ndarray | None = None) -> list[Field]:
    """Copy columns into one row-major matrix per dtype, with the rows in ``order``.

    Models read whole rows, and gathering those from one matrix is far faster than column by column.
    """
    packed, by_key = list(fields), defaultdict(list)
    for position, field in enumerate(fields):
        by_key[field.matrix_key].append(position)
    for sharing in by_key.values():
        first = fields[sharing[0]]
        if first.kind == "vector":
            copy = first.read().copy() if order is None else first.read(order)
            packed[sharing[0]] = first.holding(copy)
            continue
        columns = [fields[position].read() for position in sharing]
        matrix = np.empty(
            (len(first.matrix if order is None else order), len(sharing)), first.dtype
        )
        # The strided writes stay in cache when a few rows are filled at a time.
        step = max(1024, 2**16 // len(sharing))
        for start in range(0, len(matrix), step):
            chunk = slice(start, start + step)
            picked = chunk if order is None else order[chunk]
            for slot, column in enumerate(columns):
                matrix[chunk, slot] = take_rows(column, picked)
        for slot, position in enumerate(sharing):
            packed[position] = fields[position].holding(matrix)._replace(slot=slot)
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
    zones = {part.zone for part, _ in known if part.zone}
    if len(zones) > 1:
        warn_of_several_zones(first.name, zones, first.zone)
    dtype = np.result_type(first.dtype, *{part.dtype for part, _ in known})
    if first.kind == "number" and dtype.kind != "f" and len(known) < len(parts):
        dtype = np.dtype(np.float64)
    sources = {part.source for part, _ in known} or {"blank"}
    sources = {"categorical"} if sources == {"text", "categorical"} else sources
    levels = pd.unique(np.concatenate([first.levels[:0], *(part.levels for part, _ in known)]))
    check_category_count(len(levels), first.name)
    return first.holding(np.empty((0, first.width), dtype))._replace(
        levels=levels, source=sources.pop() if len(sources) == 1 else ""
    )


def level_places(levels: np.ndarray, among: np.ndarray | pd.Index) -> np.ndarray:
    """The position of each level among some others, or -1."""
    return pd.Index(among, dtype=object).get_indexer(pd.Index(levels, dtype=object))


def convert(part: Field, positions: Positions, unified: Field, mapping: np.ndarray) -> np.ndarray:
    """Read values of a part as its unified column stores them."""
    values = part.read(positions)
    if part.source == "blank":
        return np.full(
            (len(values), *unified.read().shape[1:]), _MISSING[unified.kind], unified.dtype
        )
    if part.kind == "category":
        return recode(values, mapping)
    return values.astype(unified.dtype, copy=False)


def concatenate(parts: Sequence[Field], places: Sequence[str]) -> Field:
    """Join the parts of one column. A part with no value fits any kind."""
    if len(parts) == 1:
        return parts[0]
    parts = [part._replace(source="blank") if part.is_missing().all() else part for part in parts]
    unified = unify(parts, places)
    index = pd.Index(unified.levels, dtype=object)  # hashed once, for all the parts
    values = [
        convert(part, slice(None), unified, index.get_indexer(pd.Index(part.levels, dtype=object)))
        for part in parts
    ]
    return unified.holding(np.concatenate(values))


def to_pandas(field: Field, positions: Positions) -> Any:
    """Return values as a numpy or pandas array of their natural type."""
    if field.kind == "category":
        own = field.detached(positions)
        return pd.Categorical.from_codes(own.read(), own.levels)
    values = field.read(positions)
    if field.kind == "vector":
        vectors = object_array(list(values.copy()))
        vectors[np.isnan(values).all(1)] = None
        return vectors
    if values.dtype == np.float16:  # pandas supports it only in part
        return values.astype(np.float32)
    if field.kind == "duration":
        return np.round(values * 1e6).astype("timedelta64[us]")
    return in_zone(values, field.zone).array if field.zone else values
