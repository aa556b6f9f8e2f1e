"""What fit saw of its input, and how later input is held to it."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sksets._data._categories import as_numbers, spell, spell_levels
from sksets._data._field import Field, Kind, missing_field, to_pandas
from sksets._data._inputs import ONE_SET_OR_LONG_TABLE
from sksets._data._limits import check_category_count
from sksets._data._store import Store


@dataclass(frozen=True)
class Column:
    """One column, as a model sees it. Booleans and decimals are numbers."""

    name: str
    kind: Kind
    set_level: bool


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

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Schema":
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in state.items()
        }
        values["columns"] = tuple(Column(**column) for column in state["columns"])
        return cls(**values)


def describe(store: Store, declared: dict[str, Kind]) -> Schema:
    words, spellings = [], {}
    for column in (column for column in store.fields if column.source == "text"):
        numbers = as_numbers(sorted(_used_levels(store, column)))
        renamed = {number: level for level, number in numbers.items() if number not in numbers}
        if renamed:
            spellings[column.name] = renamed
        if not numbers:
            words.append(column.name)
    return Schema(
        tuple(Column(f.name, f.kind, f.set_level) for f in store.fields),
        named=store.named,
        flat=store.flat,
        zones={f.name: f.zone for f in store.fields if f.zone},
        blank=tuple(f.name for f in store.fields if store.is_blank(f)),
        words=tuple(words),
        spellings=spellings,
        declared=declared,
    )


def _used_levels(store: Store, column: Field) -> np.ndarray:
    used = np.zeros(len(column.levels) + 1, dtype=bool)
    for span in store.spans(column.set_level):
        used[column.read(span)] = True
    return column.levels[used[:-1]]


def as_category(store: Store, column: Field, spellings: dict[str, str]) -> Field:
    """Read a column as categories. Its values are looked up when read, not copied."""
    if column.kind == "category":
        if not spellings or column.source == "text":
            return column
        renamed = [spellings.get(level, level) for level in column.levels]
        return column._replace(levels=np.array(renamed, dtype=object))
    keys = column.read(slice(0))
    for span in store.spans(column.set_level):
        values = column.read(span)
        keys = np.union1d(keys, values[~np.isnan(values)])
        check_category_count(len(keys), column.name)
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


def align(store: Store, schema: Schema, owner: str) -> Store:
    """Return the store with the schema's columns, in its order, or refuse it."""
    if not schema.flat and (store.flat or not store.offsets[-1]):
        store = _complete_empty_sets(store, schema)
    if store.flat and not schema.flat:
        raise ValueError(
            f"X is a flat table of shape {(len(store), len(store.fields))}, but {owner} was "
            f"fitted on sets. {ONE_SET_OR_LONG_TABLE}"
        )
    found = _match_columns(store, schema, owner)
    fields = tuple(
        _conform(store, given, column, schema, owner)
        for given, column in zip(found, schema.columns, strict=True)
    )
    if store.named == schema.named and [*map(id, fields)] == [*map(id, store.fields)]:
        return store
    return replace(store, fields=fields, named=schema.named)


def _complete_empty_sets(store: Store, schema: Schema) -> Store:
    """Give sets that are all empty the element columns that their input could not show.

    In a pandas frame, lists that are all None look like a flat table, and lists that are all
    empty hide the fields of their structs.
    """
    set_names = {column.name for column in schema.columns if column.set_level}
    features = [f for f in store.fields if f.set_level or (store.flat and f.name in set_names)]
    kept = {feature.name for feature in features}
    others = [f for f in store.fields if f.name not in kept]
    if any(f.source != "blank" for f in others) or (store.flat and not others):
        return store
    if kept != set_names or (store.flat and not store.named):
        return store
    by_name = {f.name: f._replace(set_level=True) for f in features}
    fields = [
        by_name[c.name] if c.set_level else missing_field(c.name, "number", 0)
        for c in schema.columns
    ]
    offsets = np.zeros_like(store.offsets)
    return replace(store, fields=tuple(fields), offsets=offsets, flat=False, origin=None)


def _match_columns(store: Store, schema: Schema, owner: str) -> Sequence[Field]:
    names = [column.name for column in schema.columns]
    given = [column.name for column in store.fields]
    if given == names:
        return store.fields
    # scikit-learn's convention for flat tables is to refuse another order.
    if store.named and set(given) == set(names) and not store.flat:
        by_name = dict(zip(given, store.fields, strict=True))
        return [by_name[name] for name in names]
    if store.named and (schema.named or set(given) == set(names)):
        raise ValueError(_name_mismatch(given, names))
    if len(given) != len(names):
        hint = "" if store.flat else " Give every element the columns that fit saw."
        if len(given) == 1 and not store.flat:
            hint += " If X is one set, put it in a list: [X]."
        raise ValueError(
            f"X has {len(given)} features, but {owner} is expecting {len(names)} features as "
            f"input.{hint}"
        )
    if schema.named and len(names) > 1:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names. "
            "Its columns are read by position.",
            UserWarning,
            stacklevel=5,
        )
    return store.fields


def _name_mismatch(given: list[str], names: list[str]) -> str:
    """Word a mismatch as scikit-learn does."""
    message = "The feature names should match those that were passed during fit.\n"
    for title, differing in (
        ("unseen at fit time", sorted(set(given) - set(names))),
        ("seen at fit time, yet now missing", sorted(set(names) - set(given))),
    ):
        if differing:
            shown = differing if len(differing) <= 5 else [*differing[:5], "..."]
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if set(given) == set(names):
        return message + "Feature names must be in the same order as they were in fit.\n"
    return message + "Rename, add or drop columns so that they match."


def _conform(store: Store, given: Field, column: Column, schema: Schema, owner: str) -> Field:
    name, kind = column.name, column.kind
    if given.name != name:
        given = given._replace(name=name)
    same_level = given.set_level == column.set_level
    if same_level and given.kind == kind and kind in ("number", "duration"):
        return given
    zone = schema.zones.get(name)
    if same_level and given.kind == kind == "datetime" and bool(given.zone) == bool(zone):
        return given._replace(zone=zone)
    if same_level and kind == "category" and _can_be_category(given, schema):
        return as_category(store, given, schema.spellings.get(name, {}))

    length = len(store.offsets) - 1 if column.set_level else int(store.offsets[-1])
    fitted = missing_field(name, kind, length, set_level=column.set_level, zone=zone)
    if store.is_blank(given) or (same_level and name in schema.blank):
        return fitted
    if not same_level:
        roles = ("a column of the elements", "a set-level feature")
        raise ValueError(
            f"Column {name!r} is {roles[given.set_level]}, but it was {roles[column.set_level]} "
            f"when {owner} was fitted. Build X in the same way as for fit."
        )
    raise ValueError(
        f"Column {name!r} holds {given.describe()}, but it held {fitted.describe()} when {owner} "
        "was fitted. Convert it to that type."
    )


def _can_be_category(given: Field, schema: Schema) -> bool:
    if given.kind == "number":
        return given.name not in schema.words
    return given.kind in ("category", schema.declared.get(given.name))
