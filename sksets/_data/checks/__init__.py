"""Limits, guards against likely mistakes, and holding input to what fit saw."""
