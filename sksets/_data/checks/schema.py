"""What fit saw of its input."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sksets._data.checks.limits import check_category_count
from sksets._data.drift.measures import Numbers
from sksets._data.drift.summary import Summary
from sksets._data.store.categories import as_numbers, spell, spell_levels
from sksets._data.store.field import Field, Kind, object_array, to_pandas
from sksets._data.store.store import ELEMENTS, FEATURES, Store
from sksets._data.store.table import Table


class Column(NamedTuple):
    """One column, as a model sees it. Booleans and decimals are numbers."""

    name: str
    kind: Kind
    table: str  # FEATURES for a set-level feature


@dataclass(frozen=True)
class Schema:
    """The columns that fit saw, and what is needed to read later input in the same way."""

    columns: tuple[Column, ...]
    named: bool
    flat: bool
    zones: dict[str, str] = field(default_factory=dict)
    # Columns that had no value, so that their kind was only a guess.
    blank: tuple[str, ...] = ()
    # Text columns with no category that a CSV reader would turn into a number.
    words: tuple[str, ...] = ()
    # Categories such as "02134", under the number that a CSV reader makes of them.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    # The kinds that the columns in categorical_features arrived as.
    declared: dict[str, Kind] = field(default_factory=dict)
    tables: tuple[str, ...] = (ELEMENTS,)
    # The name and the kind of the time of each table that has one.
    times: dict[str, list[str]] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # of the vectors
    has_cutoffs: bool = False
    window: float | None = None
    # Of each table's values. Older models, and steps that do not check values, have none.
    summaries: dict[str, Summary] = field(default_factory=dict, compare=False)
    predictions: Numbers | None = field(default=None, compare=False)  # likewise, of a predictor

    def having_seen(self, store: Store) -> "Schema":
        """The schema after training has continued on these sets."""
        tables = {table.name: table for table in store.all_tables}
        seen = {name: own.having_seen(tables[name], store) for name, own in self.summaries.items()}
        return replace(self, summaries=seen)

    def names_of(self, table: str, *kinds: str) -> list[str]:
        """The columns of some kinds in one table, other than its time."""
        own = [c.name for c in self.columns if c.table == table and c.kind in kinds]
        return [name for name in own if name not in self.times.get(table, [])[:1]]

    def feature_names(self, input_features: Any = None) -> list[str]:
        """Return the columns' names, or ``input_features`` once checked against them."""
        names = [column.name for column in self.columns]
        if input_features is None:
            return names
        given = list(input_features)
        if self.named and given != names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(given) != len(names):
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({len(names)}), got {len(given)}"
            )
        return given

    def state(self) -> dict[str, Any]:
        """The stored form, as plain values."""
        return {
            "columns": [{"name": c.name, "kind": c.kind, "table": c.table} for c in self.columns],
            "tables": list(self.tables),
            "times": self.times,
            "widths": self.widths,
            "has_cutoffs": self.has_cutoffs,
            "window": self.window,
            "named": self.named,
            "flat": self.flat,
            "zones": self.zones,
            "blank": list(self.blank),
            "words": list(self.words),
            "spellings": self.spellings,
            "declared": self.declared,
            "summaries": {name: summary.state() for name, summary in self.summaries.items()},
            "predictions": self.predictions and self.predictions.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in state.items()
        }
        values["columns"] = tuple(Column(**column) for column in state["columns"])
        values["summaries"] = {
            n: Summary.from_state(s) for n, s in state.get("summaries", {}).items()
        }
        if state.get("predictions"):
            values["predictions"] = Numbers.from_state(state["predictions"])
        return cls(**values)


def upgrade_schema_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one table of elements, and a flag on the set-level columns."""
    return state | {"columns": [name_table(column) for column in state["columns"]]}


def name_table(column: dict[str, Any]) -> dict[str, Any]:
    """Replace format 1's flag by the name of a table."""
    table = FEATURES if column["set_level"] else ELEMENTS
    return {key: value for key, value in column.items() if key != "set_level"} | {"table": table}


def describe(store: Store, declared: dict[str, Kind]) -> Schema:
    words, spellings = [], {}
    for table, column in store.columns:
        if column.source != "text":
            continue
        numbers = as_numbers(sorted(column.levels[table.level_counts(column) > 0]))
        renamed = {number: level for level, number in numbers.items() if number not in numbers}
        if renamed:
            spellings[column.name] = renamed
        if not numbers:
            words.append(column.name)
    return Schema(
        tuple(Column(f.name, f.kind, t.name) for t, f in store.columns),
        named=store.named,
        flat=store.flat,
        zones={f.name: f.zone for _, f in store.stored_columns if f.zone},
        blank=tuple(f.name for t, f in store.columns if t.is_blank(f)),
        words=tuple(words),
        spellings=spellings,
        declared=declared,
        tables=store.table_names,
        times={t.name: [t.time.name, t.time.kind] for t in store.tables if t.time},
        widths={f.name: f.width for _, f in store.columns if f.kind == "vector"},
        has_cutoffs=store.cutoffs is not None,
        window=store.window,
    )


def as_category(table: Table, column: Field, spellings: dict[str, str]) -> Field:
    """Read a column as categories. Its values are looked up when read, not copied."""
    if column.kind == "category":
        if not spellings or column.source == "text":
            return column
        renamed = [spellings.get(level, level) for level in column.levels]
        return column._replace(levels=np.array(renamed, dtype=object))
    keys, pending = column.read(slice(0)), []
    for positions in table.scan():
        values = column.read(positions)
        pending.append(np.sort(values[~np.isnan(values)]))
        # Merging only when the keys could double keeps the cost near that of one sort.
        if sum(map(len, pending)) > len(keys):
            keys, pending = _distinct([keys, *pending]), []
            check_category_count(len(keys), column.name)
    keys = _distinct([keys, *pending])
    check_category_count(len(keys), column.name)
    if keys.dtype.kind in "iu" and not spellings:  # distinct integers have distinct spellings
        codes, levels = (
            np.arange(len(keys), dtype=np.int32),
            object_array([*map(str, keys.tolist())]),
        )
    else:
        values = keys
        if column.kind != "number":
            values = to_pandas(column.holding(keys)._replace(zone=None), slice(None))
        codes, levels = spell_levels(spellings.get(text, text) for text in map(spell, values))
    return column._replace(
        kind="category",
        source="",
        levels=levels,
        zone=None,
        keys=keys,
        key_codes=np.append(codes, np.int32(-1)),
    )


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    # np.unique hashes integers, which slows down once its table leaves the cache.
    ordered = np.sort(np.concatenate(parts), kind="stable")  # which merges the sorted parts
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
