"""Saving and loading estimators without pickle."""

from sksets._persistence.files import load, save

__all__ = ["load", "save"]
