"""Reading the coordinates, and taking from them what is not to count: position, or direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sksets._data import BATCH, Field, Store, Table, refuse_or_warn, starts_of
from sksets._encoding.geometry.spacing import Spacing, are_repeats, usual_gap
from sksets._encoding.runs import of_own_run
from sksets._stored import Stored

SAMPLED_POINTS = 2**15  # that scales are learned from
_CHECKED_POINTS = 2**13  # of later sets
_RADIUS_DIGITS = 2  # that the checks compare, so that a ring's radius is one value


@dataclass
class Frame(Stored):
    """Differences are taken in double precision, which resolves microns on a national grid."""

    columns: list[int]  # among the table's fields
    unit: float  # of all distances: the usual gap between points
    is_invariant: bool  # to turns and mirroring, and then to shifts too
    keeps_position: list[bool]  # for each axis. The others count from the set's centre
    spacing: Spacing
    n_rounds: int = 8  # after which far points do not pull the centre, if they are a third at most
    half_pull: float = 3.0  # radii, at which a point pulls with half its weight
    stray_radii: float = 100.0  # from its set's centre. A farther point's position is missing
    far: float = 1e12  # units. Anything farther counts as this far

    @classmethod
    def fit(cls, store: Store, coordinates: list[str], is_invariant: bool) -> Self:
        """It keeps no position."""
        names = [field.name for field in store.tables[0].fields]
        columns = [names.index(name) for name in coordinates]
        frame = cls(columns, 1.0, is_invariant, [False] * len(columns), Spacing(0.0, [], []))
        sample = next(store.batches(SAMPLED_POINTS))
        values = frame.values(sample)
        frame.unit = float(np.nan_to_num(np.abs(values)).max(initial=0)) or 1.0
        frame.unit *= usual_gap(values / frame.unit, sample.sizes)
        frame.spacing = Spacing.fit(frame.points(sample), sample.sizes)
        return frame

    def points(self, store: Store) -> np.ndarray:
        """In units, with each set near the origin. A point with any gap is all NaN.

        So are strays that coincide, as failed readings do. The others may be a far cluster.
        """
        points = self._near_origin(store)
        strays = np.flatnonzero(self._are_strays(self._centred(points, store.sizes), store.sizes))
        if len(strays):
            cells = pd.DataFrame(points[strays]).assign(set=store.tables[0].owners()[strays])
            points[strays[cells.duplicated(keep=False)]] = np.nan
        return points

    def offsets(self, store: Store) -> np.ndarray:
        """In units, from a centre that a few far points do not move. Those are NaN.

        Such a stray is mostly a failed reading, as (0, 0) is. Beside it, the set would be a dot.
        """
        offsets = self._centred(self._near_origin(store), store.sizes)
        offsets[self._are_strays(offsets, store.sizes)] = np.nan
        return offsets

    def _near_origin(self, store: Store) -> np.ndarray:
        """Less each axis's median. Beside one huge number, a mean would round the rest away."""
        values = self.values(store)
        medians = np.column_stack([_medians(own, store.sizes) for own in values.T])
        return ((values - medians) / self.unit).clip(-self.far, self.far)

    def _centred(self, points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Around a mean that heeds far points ever less. Unlike a median, it turns with its set."""
        offsets = points - _means(points, np.ones(len(points)), sizes)
        for _ in range(self.n_rounds):
            weights = 1 / (1 + (_in_radii(offsets, sizes) / self.half_pull) ** 4)
            offsets = points - _means(points, weights, sizes)
        return offsets

    def _are_strays(self, offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _in_radii(offsets, sizes) > self.stray_radii

    def placed(self, store: Store) -> Store:
        """The same sets, with only so much of the coordinates as counts, in the user's unit.

        Where direction does not, each coordinate is the distance from the set's centre.
        """
        table = store.tables[0]
        matrix = np.zeros((table.n_rows, len(self.columns)))
        for batch in store.batches(SAMPLED_POINTS):
            offsets = self.offsets(batch)
            radii = self.unit * np.linalg.norm(offsets, axis=1, keepdims=True).round(_RADIUS_DIGITS)
            offsets = self.unit * offsets
            placed = np.where(self.keeps_position, self.values(batch) + 0 * offsets, offsets)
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

    def having_seen(self, store: Store) -> Self:
        """After training has continued on these sets. Only the check of later sets changes."""
        sample = next(store.batches(SAMPLED_POINTS))
        return replace(self, spacing=self.spacing.having_seen(self.points(sample), sample.sizes))

    def check(self, store: Store, argument: str) -> None:
        """Refuse sets that lack an axis, or whose points lie unlike those of fit."""
        sample = next(store.batches(_CHECKED_POINTS))
        table = sample.tables[0]
        for field in (table.fields[j] for j in self.columns):
            if sample.sizes.any() and np.isnan(field.read(table.positions())).all():
                message = (
                    f"Column {field.name!r} of {argument} is missing in all its rows, so no point "
                    "has a position. Fill that coordinate in."
                )
                refuse_or_warn("changed_values", message, len(sample) >= BATCH)
                return
        self.spacing.check(self.points(sample), sample.sizes, argument)

    def has_repeats(self, store: Store) -> bool:
        """Among the points that are not missing."""
        sample = next(store.batches(_CHECKED_POINTS))
        return bool(are_repeats(self.points(sample), sample.sizes, 1.0).any())

    def values(self, store: Store) -> np.ndarray:
        table = store.tables[0]
        columns = [table.fields[j].read(table.positions()) for j in self.columns]
        values = np.column_stack(columns).astype(float)
        values[np.isnan(values).any(1)] = np.nan
        return values


def _means(points: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each point, the weighted mean of those of its set that are not missing."""
    weights = np.where(np.isnan(points[:, 0]), 0, weights)[:, None]
    sums = of_own_run(np.add, weights * np.nan_to_num(points), sizes)
    with np.errstate(invalid="ignore"):
        return sums / of_own_run(np.add, weights, sizes)


def _in_radii(offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The lengths of the offsets over their set's median length, or over a unit if that is more."""
    lengths = np.linalg.norm(offsets, axis=1)
    return lengths / np.maximum(_medians(lengths, sizes), 1)


def _medians(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each value, the lower median of those of its set that are not missing."""
    owners = np.arange(len(sizes)).repeat(sizes)
    ordered = values[np.lexsort((values, owners))]  # the missing ones come last in each set
    n_present = np.bincount(owners, ~np.isnan(values), len(sizes)).astype(int)
    middles = starts_of(sizes) + np.maximum(n_present - 1, 0) // 2
    return ordered[middles[owners]]
