"""Dataclasses as plain values, which is how models store their parts."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Self, cast, get_args, get_origin, get_type_hints


class Stored:
    """A dataclass whose fields are what it stores.

    So its fields are part of the stored format, and a change to them needs a migration. They may
    be plain values, arrays, named tuples, other `Stored` classes, lists of those, or optional.
    """

    def state(self) -> dict[str, Any]:
        return {
            name: as_plain(getattr(self, name), _state_of)
            for name in _field_types(cast(Any, type(self)))
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        types = _field_types(cast(Any, cls))
        return cls(**{name: _rebuilt(state[name], types[name]) for name in types})


class Variant(Stored):
    """A base for several stored classes, whose states say which `kind` they are."""

    kind: ClassVar[str]

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        own = {own.kind: own for own in (*cls.__subclasses__(), cls) if hasattr(own, "kind")}
        return super(Variant, own[state["kind"]]).from_state(state)


@cache
def _field_types(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls)}


def as_plain(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Nested dicts, lists and tuples as plain dicts and lists, with all else in them converted."""
    if isinstance(value, dict):
        return {key: as_plain(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item, convert) for item in value]
    return convert(value)


def _state_of(value: Any) -> Any:
    return value.state() if isinstance(value, Stored) else value


def _rebuilt(value: Any, kind: Any) -> Any:
    if value is None:
        return None
    if get_origin(kind) is UnionType:  # optional
        return _rebuilt(value, get_args(kind)[0])
    if get_origin(kind) is list:
        return [_rebuilt(item, get_args(kind)[0]) for item in value]
    if isinstance(kind, type) and issubclass(kind, Stored):
        return kind.from_state(value)
    if isinstance(kind, type) and issubclass(kind, tuple):
        return kind(*value)
    return value
