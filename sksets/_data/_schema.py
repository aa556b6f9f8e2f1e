"""What fit saw of its input, and how later input is held to it."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sksets._data._categories import number_spellings, spell, spell_levels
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
    # Categories such as "02134", under the number that a CSV reader makes of them.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    # The kinds that the columns in categorical_features arrived as.
    declared: dict[str, Kind] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        columns = [asdict(column) for column in self.columns]
        return asdict(self) | {"columns": columns, "blank": list(self.blank)}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Schema":
        columns = tuple(Column(**column) for column in state["columns"])
        return cls(**state | {"columns": columns, "blank": tuple(state["blank"])})


def describe(store: Store, declared: dict[str, Kind]) -> Schema:
    spellings = {
        f.name: number_spellings(used_levels(store, f)) for f in store.fields if f.source == "text"
    }
    return Schema(
        tuple(Column(f.name, f.kind, f.set_level) for f in store.fields),
        named=store.named,
        flat=store.flat,
        zones={f.name: f.zone for f in store.fields if f.zone},
        blank=tuple(f.name for f in store.fields if store.is_blank(f)),
        spellings={name: found for name, found in spellings.items() if found},
        declared=declared,
    )


def used_levels(store: Store, column: Field) -> np.ndarray:
    used = np.zeros(len(column.levels) + 1, dtype=bool)
    for span in store.spans(column.set_level):
        used[column.read(span)] = True
    return column.levels[used[:-1]]


def as_category(store: Store, column: Field, spellings: dict[str, str]) -> Field:
    """Read a column as categories. Its values are looked up when read, not copied."""
    if column.kind == "category":
        if not spellings or column.source == "text":
            return column
        levels = [spellings.get(level, level) for level in column.levels]
        return column._replace(levels=np.array(levels, dtype=object))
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


def _match_columns(store: Store, schema: Schema, owner: str) -> Sequence[Field]:
    names = [column.name for column in schema.columns]
    given = [column.name for column in store.fields]
    if given == names:
        return store.fields
    if not given and not store.sizes.any() and not any(c.set_level for c in schema.columns):
        return [missing_field(name, "number", int(store.offsets[-1])) for name in names]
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
    return given.kind in ("category", "number") or schema.declared.get(given.name) == given.kind
