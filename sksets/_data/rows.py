"""Input for a model with an output per element, and the way back to the user's order of rows."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from sksets._data.checks.order import check_order
from sksets._data.checks.refusals import refuse
from sksets._data.grouping import group_with_order
from sksets._data.readers.arrays import to_array
from sksets._data.readers.frames import frame_labels, is_frame
from sksets._data.readers.inputs import Reading
from sksets._data.readers.per_set import read_per_set
from sksets._data.readers.sources import collect, listed_labels
from sksets._data.set_array import SetArray, read_sets
from sksets._data.store.hashing import hash_values, row_hashes
from sksets._data.store.store import Store, feature_table
from sksets._data.store.table import Table

_MIN_GROUPS, _MAX_GROUP_SHARE = 24, 0.125  # fewer or larger ones are common profiles, not people
_BARE_SOURCE = re.compile(r"DF |\w+ SCAN ")  # how polars starts the plan of a table as it is stored


class GroupedRows(NamedTuple):
    """Within a set, the elements are in an order that only their content decides."""

    sets: Store
    order: np.ndarray  # for each element of the sets, its place among the user's rows
    is_table: bool  # whether the user gave rows, and not a collection of sets
    labels: list[Hashable] | None  # of the table's columns with its key, if it has one
    row_labels: pd.Index | None  # of the user's rows, if they came from pandas

    def as_rows(self) -> Store:
        """A set of one element for each of the user's rows, in their order."""
        table, places = self.sets.tables[0], self.order.argsort()
        rows = Table.from_sizes(table.name, table.fields, np.ones(len(places), int)).take(places)
        names = tuple(field.name for field in table.fields)
        return Store((rows,), feature_table((), len(places), None), names, self.sets.named)

    def read(self, values: Any, name: str, is_unused: np.ndarray | None = None) -> np.ndarray:
        """A target or weights, with an entry for each of the user's rows.

        An unused row gets a used one's value, so that its filler is no class and no extreme.
        """
        labelled = feature_table((), len(self.order), self.row_labels)
        check_order(Store((), labelled, (), flat=True), values, name)
        if self._is_by_set(values):
            check_order(self.sets, values, name)
            parts = [read_per_set(own, name) for own in values]
            for j, (part, size) in enumerate(zip(parts, self.sets.sizes, strict=True)):
                if len(part) != size:
                    raise ValueError(
                        f"Set {self.sets.name_set(j)} has {size} elements, but {len(part)} in "
                        f"{name}. Pass one value for each element."
                    )
            values = np.concatenate([part for part in parts if len(part)])
        found = read_per_set(values, name)
        if found.ndim and len(found) != len(self.order):
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has "
                f"{len(self.order)} rows, but {name} has {len(found)}. Pass one value per row."
            )
        if found.ndim and is_unused is not None and 0 < is_unused.sum() < len(found):
            found = found.copy()
            found[is_unused] = found[self.order[is_unused[self.order].argmin()]]
        missing = pd.isna(found).reshape(len(self.order), -1).any(1) if found.ndim else [False]
        if np.any(missing):
            raise ValueError(
                f"{name} contains NaN or another missing value, in row {np.argmax(missing)}. To "
                "keep a row as context only, give it a sample_weight of zero."
            )
        return found

    def _is_by_set(self, values: Any) -> bool:
        """Whether they come as an array for each set, and not as one for all the rows."""
        if self.is_table or not hasattr(values, "__len__") or len(values) != len(self.sets):
            return False
        return bool(np.ndim(next(iter(values))))

    def restore(self, values: np.ndarray) -> Any:
        """From the order of the elements to the user's: an array, or one for each set."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored if self.is_table else np.split(restored, self.sets.sizes.cumsum()[:-1])


def group_rows(X: Any, by: Any, reading: Reading) -> GroupedRows:
    """With no `by`, X is sets already, or a table whose rows are a set each."""
    _check_row_order(X)
    X, _ = collect(X, lambda _: True)
    labels = None
    index = X.index if isinstance(X, pd.DataFrame) else None
    if by is not None:
        if isinstance(X, SetArray) or not (is_frame(X) or getattr(X, "ndim", None) == 2):
            raise TypeError(
                f"`by` names the key of a long table, but X is a {type(X).__name__}. Pass a table "
                "with a row per element, or by=None for a list of sets."
            )
        X = X if is_frame(X) else pd.DataFrame(to_array(X)).infer_objects()
        (sets, order), labels = group_with_order(X, listed_labels(by)), frame_labels(X)
    else:
        sets, order = read_sets(X, reading), None
        if not sets.flat:  # those of the table that the sets were grouped from
            index = None if sets.tables[0].labels is None else sets.tables[0].row_labels()
    if sets.is_history or len(sets.tables) > 1:
        raise ValueError(
            "X has times or several tables, which a model of elements does not take. Pass one long "
            "table and its key as `by`. A date may be one of its columns."
        )
    sets, by_content, _ = in_content_order(sets)
    order = by_content if order is None else order[by_content]
    return GroupedRows(sets, order, by is not None or sets.flat, labels, index)


def _check_row_order(X: Any) -> None:
    """Targets and predictions go with the rows by position, which a query does not fix."""
    is_lazy = isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)
    is_polars = nw.dependencies.is_polars_lazyframe(X)
    if is_lazy and not (is_polars and _BARE_SOURCE.match(X.explain(optimized=False))):
        refuse(
            "order",
            "X is a lazy query, whose rows may come in another order each time it runs, so they "
            "cannot be paired with targets or predictions. Collect it once, and take X and y from "
            "that table.",
        )


def in_content_order(sets: Store) -> tuple[Store, np.ndarray, np.ndarray]:
    """Also each element's former place, and a number that only its copies in its set share."""
    table = sets.tables[0].compact()
    hashes, owners = row_hashes(table), table.owners()
    order = np.lexsort((hashes, owners))
    if not sets.flat:
        sets = replace(sets, folder=None)
        table = table.gather(order, table.sizes)
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(hashes[order]) != 0) | (np.diff(owners) != 0)
    return replace(sets, tables=(table,)), order, is_first.cumsum() - 1


def without_key(chosen: Any, labels: list[Hashable] | None, by: Any) -> Any:
    """Positions, or a mask, count the key among the `labels`, but the sets do not hold it."""
    if labels is None or isinstance(chosen, str) or not np.iterable(chosen):
        return chosen
    chosen, n_columns = list(chosen), len(labels)
    kept = [j for j, label in enumerate(labels) if label not in listed_labels(by)]
    if all(isinstance(item, bool | np.bool_) for item in chosen):
        return [chosen[j] for j in kept] if len(chosen) == n_columns else chosen
    places = {j - back: place for place, j in enumerate(kept) for back in (0, n_columns)}
    keys = [j - back for j in range(n_columns) if j not in kept for back in (0, n_columns)]
    return [places.get(item, item) for item in chosen if item not in keys]


def with_likely_groups(sets: Store) -> Store:
    """Sets that agree in all their set-level columns, such as one person's choices, are a group.

    Held out apart, they would reward a model for remembering the person.
    """
    table = sets.tables[0]
    if sets.groups is not None or sets.flat or not table.sizes.all():
        return sets
    rows, firsts = table.positions(), table.starts.repeat(table.sizes)
    constant = [
        field
        for field in table.fields
        if field.kind != "vector"
        and np.array_equal(field.read(rows), field.read(firsts), equal_nan=True)
    ]
    of_the_sets = replace(table, fields=tuple(constant), stops=table.starts + 1)
    groups, _ = pd.factorize(hash_values(row_hashes(of_the_sets), row_hashes(sets.features)))
    sizes = np.bincount(groups)
    # A few common profiles are ordinary features, of which new sets will have the same.
    if not _MIN_GROUPS <= len(sizes) < len(sets) or sizes.max() > _MAX_GROUP_SHARE * len(sets):
        return sets
    return replace(sets, groups=pd.Index(groups))
