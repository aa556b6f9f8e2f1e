"""From sets to what is known of each element: its own columns, and its context in the set."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Store
from sksets._encoding.elements.context import set_context
from sksets._encoding.elements.geometry import Geometry, tiles
from sksets._encoding.encoding import Encoded, Encoding
from sksets._encoding.history.statistics import counted_levels, level_flags
from sksets._encoding.scaling import Tails
from sksets._encoding.sets import SetsEncoding
from sksets._encoding.table import EncodedTable, TableEncoder, own_columns
from sksets._targets import Target

_SAMPLED_ELEMENTS = 2**15  # that the scales of the context are learned from
_MAX_RANKED = 24  # columns. Wider elements get only their gaps to the mean
_MAX_TRAITS = 12  # numbers, and as many levels, that are summed over the neighbours
_MAX_KINDS, _MAX_CROSSED = 8, 320  # levels of a category, and products with them
_MAX_CROSSED_ELEMENTS = 2**18  # in training. More would fill the memory, and need no help
_MIN_SPREAD = 1e-4  # of a context feature, under which it is rounding
_MIN_TILE, _MAX_TILE = 64, 128  # elements that attend to each other, where distances matter


class Pieces(NamedTuple):
    """What the networks read at once: a whole set, or a part of a large one."""

    elements: np.ndarray  # piece after piece, as positions among all the sets' elements
    sizes: np.ndarray
    n_own: np.ndarray  # the first so many get an output here. The others are only their context
    sets: np.ndarray  # of each piece

    @classmethod
    def from_parts(cls, sizes: np.ndarray, parts: dict[int, list[tuple[np.ndarray, int]]]) -> Self:
        """Whole sets, except those with `parts`: positions in the set, and how many are its own."""
        starts = sizes.cumsum() - sizes
        if not parts:
            return cls(np.arange(sizes.sum()), sizes, sizes, np.arange(len(sizes)))
        rows = [
            (start + places, len(places), n_own, j)
            for j, (start, size) in enumerate(zip(starts, sizes, strict=True))
            for places, n_own in parts.get(j, [(np.arange(size), size)])
        ]
        elements, *others = zip(*rows, strict=True)
        return cls(np.concatenate(elements), *map(np.array, others))


@dataclass
class ElementEncoding(Encoding):
    """Its `statistics` have a row per element. They hold all that the networks read of it alone."""

    kind = "elements"

    columns: SetsEncoding
    geometry: Geometry | None
    tile_size: int
    compared: list[int]  # the encoded numbers that have a context
    counted_levels: list[list[int]]  # of the elements' categories, and of the sets'
    kinds: list[int]  # the flags of a category that tells a set's elements apart, such as options
    n_crossed: int  # how many of the other statistics are also given for each of those kinds
    max_ranked: int
    n_traits: int
    kept: np.ndarray  # the features of the context that vary
    center: np.ndarray
    scale: np.ndarray
    tails: Tails

    @classmethod
    def fit(cls, store: Store, target: Target | None, coordinates: list[str]) -> Self:
        """The sets should be in an order unrelated to their content, and none may be empty."""
        columns = SetsEncoding.fit(store, target, statistics=False, keep_constant=False)
        (encoder,), sample = columns.tables, next(store.batches(_SAMPLED_ELEMENTS))
        own = own_columns(encoder.kinds)
        geometry = None
        if coordinates:
            names = [field.name for field in store.tables[0].fields]
            places = [names.index(name) for name in coordinates]
            geometry = Geometry.fit(places, _points(sample, places), sample.sizes)
        encoding = cls(
            columns=columns,
            geometry=geometry,
            tile_size=int(np.clip(store.sizes.max(), _MIN_TILE, _MAX_TILE)),
            compared=[j for kind in ("number", "datetime") for j in own.get(kind, ())],
            counted_levels=[counted_levels(encoder), counted_levels(columns.features)],
            kinds=[],
            n_crossed=0,
            max_ranked=_MAX_RANKED,
            n_traits=_MAX_TRAITS,
            kept=np.arange(0),
            center=np.zeros(0),
            scale=np.ones(0),
            tails=Tails.default(),
        )
        (rows,) = columns.encode(sample, np.float64).tables
        context, _ = encoding.raw_context(sample, rows)
        encoding.kept = np.flatnonzero(context.std(0) > _MIN_SPREAD)
        encoding.center = context[:, encoding.kept].mean(0)
        encoding.scale = context[:, encoding.kept].std(0)
        if store.sizes.sum() <= _MAX_CROSSED_ELEMENTS:
            encoding.kinds = _choose_kinds(rows.codes, sample.sizes, encoding.counted_levels[0])
            encoding.n_crossed = min(
                encoding.n_statistics, _MAX_CROSSED // max(len(encoding.kinds), 1)
            )
        return encoding

    @property
    def tables(self) -> list[TableEncoder]:  # type: ignore[override]
        return self.columns.tables

    @property
    def features(self) -> TableEncoder:  # type: ignore[override]
        return self.columns.features

    @property
    def shapes(self) -> list[tuple[int, list[int]]]:
        (width, n_levels), of_features = self.columns.shapes
        return [(width + len(self.kept), n_levels), of_features]

    @property
    def n_statistics(self) -> int:
        n_plain = sum(width for width, _ in self.shapes) + sum(map(sum, self.counted_levels))
        return n_plain + len(self.kinds) * self.n_crossed

    @property
    def n_network_statistics(self) -> int:  # type: ignore[override]
        return 0

    @property
    def n_items(self) -> int:
        return 0

    @property
    def batch_size(self) -> int:
        return min(self.columns.batch_size, _SAMPLED_ELEMENTS // 4)

    def encode(self, store: Store, dtype: Any) -> Encoded:
        """The coordinates, scaled alike, follow the numbers that `shapes` counts."""
        # The context of any dtype comes from double precision, where fewer values tie.
        encoded = self.columns.encode(store, np.float64)
        (rows,), features = encoded.tables, encoded.features
        context, points = self.raw_context(store, rows)
        context = self.tails.standardise(context[:, self.kept].copy(), self.center, self.scale)
        numbers = np.hstack([rows.numbers, context, points], dtype=dtype)
        of_the_set = np.hstack(
            [features.numbers, level_flags(features.codes, self.counted_levels[1])]
        )
        flags = level_flags(rows.codes, self.counted_levels[0])
        parts = [rows.numbers, flags, of_the_set.repeat(store.sizes, axis=0), context]
        plain = np.hstack(parts, dtype=dtype)
        crossed = (flags[:, [kind]] * plain[:, : self.n_crossed] for kind in self.kinds)
        features = EncodedTable(features.numbers.astype(dtype), features.codes)
        statistics = np.hstack([plain, *crossed])
        return Encoded([EncodedTable(numbers, rows.codes)], features, statistics, store.sizes)

    def raw_context(self, store: Store, rows: EncodedTable) -> tuple[np.ndarray, np.ndarray]:
        """Before scaling. Also the points, which have no columns where there are no coordinates."""
        values = rows.numbers[:, self.compared]
        context = set_context(values, store.sizes, len(self.compared) <= self.max_ranked)
        if self.geometry is None:
            return context, context[:, :0]
        points = self.geometry.scaled(_points(store, self.geometry.columns), store.sizes)
        flags = level_flags(rows.codes, self.counted_levels[0])
        # The numbers come first among the compared columns, in the order of their fields.
        fields = store.tables[0].fields
        names = [
            f.name
            for f in store.tables[0].fields_of("number", "duration", "vector")
            for _ in range(f.width)
        ]
        coordinates = {fields[j].name for j in self.geometry.columns}
        others = [j for j, name in enumerate(names) if name not in coordinates]
        traits = np.hstack([values[:, others[: self.n_traits]], flags[:, : self.n_traits]])
        return np.hstack([context, self.geometry.context(points, store.sizes, traits)]), points

    def pieces(self, encoded: Encoded) -> Pieces:
        """For predicting. Where distances matter, a large set is read in tiles."""
        sizes, parts = encoded.sizes, {}
        if self.geometry is not None:
            points, stops = encoded.tables[0].numbers[:, self.shapes[0][0] :], sizes.cumsum()
            for j in np.flatnonzero(sizes > self.tile_size).tolist():
                parts[j] = tiles(
                    points[stops[j] - sizes[j] : stops[j]],
                    self.tile_size,
                    self.geometry.n_neighbours,
                )
        return Pieces.from_parts(sizes, parts)


def _choose_kinds(codes: np.ndarray, sizes: np.ndarray, n_levels: list[int]) -> list[int]:
    """Among the flags, those of the category with few levels that varies most within sets.

    A linear model needs slopes for each: what a set's elements share cancels in a choice.
    """
    differs = (codes != codes[(sizes.cumsum() - sizes).repeat(sizes)]).mean(0)
    differs *= np.array(n_levels) <= _MAX_KINDS
    if not differs.any():
        return []
    column = int(differs.argmax())
    return list(range(sum(n_levels[:column]), sum(n_levels[: column + 1])))


def _points(store: Store, columns: list[int]) -> np.ndarray:
    table = store.tables[0]
    return np.column_stack([table.fields[j].read(table.positions()) for j in columns]).astype(float)
