"""Nested Python and numpy values as JSON, with numeric arrays set aside as tensors."""

import datetime
import math
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class NotStorable(TypeError):
    """A value that only pickle can store. The message is the name of its type."""


def pack(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """A JSON value. Whatever JSON lacks becomes an object with one key, which names its type."""
    if isinstance(value, np.generic):
        return {"scalar": pack(np.array([value]), tensors)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, list):
        return [pack(item, tensors) for item in value]
    if isinstance(value, tuple):
        return {"tuple": pack(list(value), tensors)}
    if isinstance(value, dict):
        return {"dict": [[pack(k, tensors), pack(v, tensors)] for k, v in value.items()]}
    if isinstance(value, np.ndarray | pd.Index | pd.Series | range):
        return _pack_array(np.asarray(value), tensors)
    if isinstance(value, np.random.RandomState):
        return {"random_state": pack(value.get_state(), tensors)}
    if isinstance(value, datetime.date):
        return {"timestamp" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    for name, kind in (("decimal", Decimal), ("path", os.PathLike)):
        if isinstance(value, kind):
            return {name: str(value)}
    raise NotStorable(value.__name__ if isinstance(value, type) else type(value).__name__)


def unpack(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [unpack(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return tensors[content[0]].reshape(content[1])
    if kind not in _MAKERS:
        raise ValueError(f"unknown kind of value {kind!r}")
    return _MAKERS[kind](unpack(content, tensors))


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


# How each kind of value is made from its content.
_MAKERS: dict[str, Any] = {
    "float": float,
    "decimal": Decimal,
    "path": Path,
    "device": str,  # only read: `save` now writes a device as text
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "tuple": tuple,
    "dict": dict,
    "scalar": lambda array: array[0],
    "empty": lambda content: np.empty((0,), content[0]).reshape(content[1]),
    "array": lambda content: np.array(content[1], dtype=content[0]),
    "random_state": _random_state,
}


def _pack_array(array: np.ndarray, tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    if array.dtype.kind in "biuf" and array.size:
        name = str(len(tensors))
        tensors[name] = np.ascontiguousarray(array)
        return {"tensor": [name, list(array.shape)]}
    if not array.size:
        return {"empty": [array.dtype.str, list(array.shape)]}
    items = array.view(np.int64) if array.dtype.kind in "mM" else array
    return {"array": [array.dtype.str, pack(items.tolist(), tensors)]}
