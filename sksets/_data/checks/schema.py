"""What fit saw of its input."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.limits import check_category_count
from sksets._data.drift.measures import Numbers
from sksets._data.drift.samples import table_keys
from sksets._data.drift.summary import Summary, summarise
from sksets._data.parsing.formats import Format
from sksets._data.store.categories import as_numbers, spell, spell_levels
from sksets._data.store.field import Field, Kind, object_array, to_pandas
from sksets._data.store.store import Store
from sksets._data.store.table import Table, bare_name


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
    zones: dict[str, str]
    blank: list[str]  # columns that had no value, so that their kind was only a guess
    words: list[str]  # text columns with no category that a CSV reader would turn into a number
    # Categories such as "1.50", under the number that a CSV reader makes of them.
    spellings: dict[str, dict[str, str]]
    declared: dict[str, Kind]  # the kinds that the columns in categorical_features arrived as
    tables: tuple[str, ...]
    times: dict[str, list[str]]  # the name and the kind of the time of each table that has one
    widths: dict[str, int]  # of the vectors
    has_cutoffs: bool
    window: dict[str, float] | None  # of each table that has one
    texts: list[str]  # columns that are read as words, and whole
    keys: list[str]  # the names of the sets' keys that a column is matched with
    # How each column was written, if it was parsed or folded, or is not read.
    formats: dict[str, Format] = field(default_factory=dict)
    # The usual spelling of each folded level, by its column's name without the table's.
    shown: dict[str, dict[str, str]] = field(default_factory=dict)
    # Of each table's values, unless they are not to be checked.
    summaries: dict[str, Summary] = field(default_factory=dict, compare=False)
    predictions: Numbers | None = field(default=None, compare=False)  # likewise, of a predictor

    @property
    def has_dates(self) -> bool:
        """Whether the times are timestamps. The other dates are then read as ages too."""
        return any(kind == "datetime" for _, kind in self.times.values())

    def summarising(self, store: Store) -> "Schema":
        """With other values for the rows that fit saw. Their sizes and repeats stay."""
        summaries = summarise(store, table_keys(store))
        for name, seen in self.summaries.items():
            summaries[name].extents, summaries[name].latest_band = seen.extents, seen.latest_band
        return replace(self, summaries=summaries)

    def having_seen(self, store: Store) -> "Schema":
        """After training has continued on these sets. The known levels stay, as a model's do."""
        seen = copy.deepcopy(self.summaries)
        for table in store.all_tables:
            if table.name in seen:
                seen[table.name].widen(table, store)
        return replace(self, summaries=seen)

    def spellings_of(self, table: Table, column: Field) -> dict[str, str]:
        return self.shown.get(bare_name(table, column), {})

    def as_shown(self, store: Store) -> Store:
        """The same sets for people to read, with each level in its usual spelling."""
        columns = []
        for table, own in store.columns:
            spellings = self.spellings_of(table, own)
            levels = [spellings.get(level, level) for level in own.levels.tolist()]
            columns.append((table, own._replace(levels=object_array(levels))))
        return store.with_columns(columns) if self.shown else store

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

    def note_columns(self, model: Any, labels: list[Any] | None = None) -> None:
        """Set the attributes in which scikit-learn expects the number and the names of the columns.

        `labels` are those of the user's table, if it had more columns than the sets hold. As in
        scikit-learn, only strings are names.
        """
        names = labels or self.feature_names()
        model.n_features_in_ = len(names)
        vars(model).pop("feature_names_in_", None)
        if (labels or self.named) and all(isinstance(name, str) for name in names):
            model.feature_names_in_ = np.array(names, dtype=object)

    def state(self) -> dict[str, Any]:
        """The stored form, as plain values. A change to it needs a migration."""
        return vars(self) | {
            "columns": [column._asdict() for column in self.columns],
            "tables": list(self.tables),
            "formats": {name: list(own) for name, own in self.formats.items()},
            "summaries": {name: summary.state() for name, summary in self.summaries.items()},
            "predictions": self.predictions and self.predictions.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        rebuilt: dict[str, Any] = {
            "columns": tuple(Column(**column) for column in state["columns"]),
            "tables": tuple(state["tables"]),
            "formats": {name: Format(*own) for name, own in state["formats"].items()},
            "summaries": {name: Summary.from_state(s) for name, s in state["summaries"].items()},
            "predictions": state["predictions"] and Numbers.from_state(state["predictions"]),
        }
        return cls(**state | rebuilt)


def describe(store: Store, declared: dict[str, Kind]) -> Schema:
    """The schema of these sets, still without summaries."""
    # For each text column, the numbers that a CSV reader would make of its levels.
    texts = [(store.each_row_once(t), f) for t, f in store.columns if f.holds_text]
    parsed = {f.name: as_numbers(sorted(f.levels[t.level_counts(f) > 0])) for t, f in texts}
    spellings = {}
    for rows, column in texts:
        numbers = parsed[column.name]
        changed = {number: level for level, number in numbers.items() if number not in numbers}
        if changed:  # of which a level that only one key has is not kept
            shared = set(column.levels[rows.shared_levels(column, table_keys(store)[rows.name])])
            spellings[column.name] = {n: level for n, level in changed.items() if level in shared}
    return Schema(
        tuple(Column(f.name, f.kind, t.name) for t, f in store.columns),
        named=store.named,
        flat=store.flat,
        zones={f.name: f.zone for _, f in store.stored_columns if f.zone},
        blank=[f.name for t, f in store.columns if t.is_blank(f)],
        words=[name for name, numbers in parsed.items() if not numbers],
        spellings={name: own for name, own in spellings.items() if own},
        declared=declared,
        tables=store.table_names,
        times={t.name: [t.time.name, t.time.kind] for t in store.tables if t.time},
        widths={f.name: f.width for _, f in store.columns if f.kind == "vector"},
        has_cutoffs=store.cutoffs is not None,
        window=store.window,
        keys=[key.name for key in store.features.keys],
        texts=[f.name for _, f in store.columns if f.is_text],
    )


def as_category(table: Table, column: Field, spellings: dict[str, str]) -> Field:
    """Read a column as categories. Its values are looked up when read, not copied."""
    if column.kind == "category":
        if not spellings or column.holds_text:
            return column
        renamed = [spellings.get(level, level) for level in column.levels]
        return column._replace(levels=np.array(renamed, dtype=object))
    # Find the distinct values a chunk at a time, since the column may be a folder's.
    keys = column.read(slice(0))
    for positions in table.scan():
        keys = pd.unique(np.concatenate([keys, column.present(positions)]))
        check_category_count(len(keys), column.name)
    keys = np.sort(keys)
    if keys.dtype.kind in "iu" and not spellings:  # distinct integers have distinct spellings
        codes, levels = np.arange(len(keys)), object_array([*map(str, keys.tolist())])
    else:
        in_utc = column.holding(keys)._replace(zone=None)
        values = keys if column.kind == "number" else to_pandas(in_utc, slice(None))
        codes, levels = spell_levels(spellings.get(text, text) for text in map(spell, values))
    return column._replace(
        kind="category",
        source="",
        levels=levels,
        zone=None,
        keys=keys,
        key_codes=np.append(codes, -1).astype(np.int32),
    )
