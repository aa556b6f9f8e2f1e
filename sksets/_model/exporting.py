"""How a module exports itself.

One graph must serve sets of any size, so it cannot choose a shortcut by the shapes that it gets.
A module that does has a method `for_export`, which returns a form that does not.
"""

from typing import Self

from torch import nn


class TakesShortcuts:
    """For a module whose `forward` leaves its shortcuts out if `is_exported`."""

    is_exported = False

    def for_export(self) -> Self:
        self.is_exported = True
        return self


def exportable(module: nn.Module) -> nn.Module:
    """The form of a module that the exporter can trace. It alters the module, so pass a copy."""
    for name, child in module.named_children():
        module.add_module(name, exportable(child))
    for_export = getattr(module, "for_export", None)
    return module if for_export is None else for_export()
