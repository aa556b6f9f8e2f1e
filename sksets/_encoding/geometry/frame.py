"""Reading the coordinates, and taking from them what is not to count: position, or direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sksets._data import Field, Store, Table, is_allowed, refuse, starts_of, warn_of_data
from sksets._encoding.geometry.neighbours import Neighbours
from sksets._encoding.runs import of_own_run
from sksets._stored import Stored

SAMPLED_POINTS = 2**15  # that scales are learned from
# The unit is the usual distance to this neighbour. A nearer one may be the same point, measured
# again.
_UNIT_NEIGHBOUR, _SEARCHED = 4, 16
_CENTRE_ROUNDS = 3  # after which even a point a million radii away has lost its pull
_REPEAT_DISTANCE = 1e-3  # units, under which two points are one
_FEW_REPEATS, _MANY_REPEATS = 0.05, 0.3  # shares of the points. Each of them twice gives a half
_MIN_REPEATS = 5  # fewer are no pattern
_REPEATS_TO_REFUSE = 50  # fewer are a request, which may be odd


@dataclass
class Frame(Stored):
    """Differences are taken in double precision, which resolves microns on a national grid."""

    columns: list[int]  # among the table's fields
    unit: float  # of all distances
    is_invariant: bool  # to turns and mirroring, and then to shifts too
    keeps_position: list[bool]  # for each axis. The others count from the set's centre
    repeated_share: float  # of the training points
    stray_radii: float = 100.0  # from its set's centre. A farther point's position is missing
    far: float = 1e12  # units. Anything farther counts as this far

    @classmethod
    def fit(cls, store: Store, coordinates: list[str], is_invariant: bool) -> Self:
        """It keeps no position."""
        names = [field.name for field in store.tables[0].fields]
        columns = [names.index(name) for name in coordinates]
        frame = cls(columns, 1.0, is_invariant, [False] * len(columns), 0.0)
        sample = next(store.batches(SAMPLED_POINTS))
        values = frame.values(sample)
        frame.unit = float(np.nan_to_num(np.abs(values)).max(initial=0)) or 1.0
        frame.unit *= _usual_distance(values / frame.unit, sample.sizes)
        frame.repeated_share = float(frame._are_repeats(sample).sum() / max(len(values), 1))
        return frame

    def points(self, store: Store) -> np.ndarray:
        """In units, around each set's mean. A point with any gap is all NaN."""
        values = self.values(store)
        centred = values - _means(values, np.ones(len(values)), store.sizes)
        return (centred / self.unit).clip(-self.far, self.far)

    def offsets(self, store: Store) -> np.ndarray:
        """In units, from a centre that a few far points do not move. Those are NaN.

        Such a stray is mostly a failed reading, as (0, 0) is. Beside it, the set would be a dot.
        """
        offsets, sizes = self.points(store), store.sizes
        for _ in range(_CENTRE_ROUNDS):
            weights = 1 / (1 + np.square(_in_radii(offsets, sizes) / 4))
            offsets = offsets - _means(offsets, weights, sizes)
        offsets[_in_radii(offsets, sizes) > self.stray_radii] = np.nan
        return offsets

    def placed(self, store: Store) -> Store:
        """The same sets, with only so much of the coordinates as counts, in the user's unit.

        Where direction does not, each coordinate is the distance from the set's centre.
        """
        table = store.tables[0]
        matrix = np.zeros((table.n_rows, len(self.columns)))
        for batch in store.batches(SAMPLED_POINTS):
            offsets = self.unit * self.offsets(batch)
            placed = np.where(self.keeps_position, self.values(batch) + 0 * offsets, offsets)
            radii = np.linalg.norm(offsets, axis=1, keepdims=True)
            matrix[batch.tables[0].positions()] = radii if self.is_invariant else placed
        return self.with_coordinates(store, matrix)

    def with_coordinates(self, store: Store, matrix: np.ndarray) -> Store:
        """`matrix` has a row for each stored row."""
        table, fields = store.tables[0], list(store.tables[0].fields)
        for slot, j in enumerate(self.columns):
            fields[j] = Field(fields[j].name, "number", matrix, slot)
        return store.with_tables([replace(table, fields=tuple(fields)), store.features])

    def names(self, table: Table) -> list[str]:
        return [table.fields[j].name for j in self.columns]

    def check_repeats(self, store: Store, argument: str) -> None:
        """A point's copy would be its nearest neighbour, which a model of distances leans on."""
        if self.repeated_share > _FEW_REPEATS:
            return
        is_repeat = self._are_repeats(next(store.batches(SAMPLED_POINTS)))
        if is_repeat.sum() < max(_MIN_REPEATS, _MANY_REPEATS * len(is_repeat)):
            return
        message = (
            f"{is_repeat.mean():.0%} of the points of {argument} repeat another point of their "
            f"set, against {self.repeated_share:.0%} in fit. That changes what lies near each "
            "point. Drop the duplicates, or fit again on sets like these."
        )
        if is_repeat.sum() >= _REPEATS_TO_REFUSE:
            refuse("changed_rows", message)
        elif not is_allowed("changed_rows"):
            warn_of_data(message)

    def _are_repeats(self, store: Store) -> np.ndarray:
        cells = pd.DataFrame((self.points(store) / _REPEAT_DISTANCE).round())
        is_repeat = cells.assign(set=store.tables[0].owners()).duplicated()
        return is_repeat.to_numpy() & cells[0].notna().to_numpy()

    def values(self, store: Store) -> np.ndarray:
        table = store.tables[0]
        columns = [table.fields[j].read(table.positions()) for j in self.columns]
        values = np.column_stack(columns).astype(float)
        values[np.isnan(values).any(1)] = np.nan
        return values


def _usual_distance(points: np.ndarray, sizes: np.ndarray) -> float:
    """To the fourth neighbour, or in a small set to the last. Copies of a point do not count."""
    distances = Neighbours.find(points, sizes, _SEARCHED).distances
    is_other = np.isfinite(distances) & (distances > 0)
    found = np.where(is_other & (is_other.cumsum(1) <= _UNIT_NEIGHBOUR), distances, 0).max(1)
    return float(np.median(found[found > 0])) if found.any() else 1.0


def _means(points: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each point, the weighted mean of those of its set that are not missing."""
    weights = np.where(np.isnan(points[:, 0]), 0, weights)[:, None]
    sums = of_own_run(np.add, weights * np.nan_to_num(points), sizes)
    with np.errstate(invalid="ignore"):
        return sums / of_own_run(np.add, weights, sizes)


def _in_radii(offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The lengths of the offsets over their set's median length, or over a unit if that is more."""
    lengths, owners = np.linalg.norm(offsets, axis=1), np.arange(len(sizes)).repeat(sizes)
    ordered = lengths[np.lexsort((lengths, owners))]  # the missing ones come last in each set
    n_present = np.bincount(owners, ~np.isnan(lengths), len(sizes)).astype(int)
    middles = starts_of(sizes) + np.maximum(n_present - 1, 0) // 2
    return lengths / np.maximum(ordered[middles[owners]], 1)
