"""Pickling by a class's public name, which stays when the module that defines it moves.

Setting ``__module__`` would do the same, but then ``inspect.getsource`` cannot find the class.
"""

from contextlib import suppress
from importlib import import_module
from typing import Any, ClassVar, SupportsIndex

_CLASSES: dict[str, type] = {}


def blank_instance(name: str) -> Any:
    """What a pickle calls to get an object of a public class, before it restores the state."""
    module, _, attribute = name.rpartition(".")
    if module.partition(".")[0] == "sksets" and name not in _CLASSES:
        with suppress(AttributeError):
            getattr(import_module(module), attribute)  # which defines the class, and so lists it
    if name not in _CLASSES:
        raise ValueError(f"This release of sksets has no {name}. Upgrade sksets.")
    return object.__new__(_CLASSES[name])


blank_instance.__module__ = "sksets"


class PickledByPublicName:
    """Use it as ``class Block(PickledByPublicName, module="sksets.nn")``."""

    _public_name: ClassVar[str | None]

    def __init_subclass__(cls, module: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A user's subclass gives no module, and is pickled in the usual way.
        cls._public_name = module and f"{module}.{cls.__name__}"
        if cls._public_name:
            _CLASSES[cls._public_name] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._public_name is None:
            return super().__reduce_ex__(protocol)
        return blank_instance, (self._public_name,), self.__getstate__()
