"""What an exported ONNX file holds beside its graph: a JSON document, and a checksum at its end."""

import base64
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from sksets._data import pack, unpack
from sksets._migrations import EXPORT_VERSION, upgrade_export

_VERSION, _DOCUMENT, _CHECKSUM = "sksets_format", "sksets_document", "sksets_sha256"
_DIGITS = 64  # of the checksum


def turn_off_telemetry() -> None:
    """Before onnxruntime is imported. Its reporting thread also hangs a forked child at exit."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def input_names(n_tables: int) -> list[str]:
    """The graph's inputs, in order. A graph may lack some, as older ones lack the items."""
    per_table = [f"{part}{j}" for j in range(n_tables) for part in ("numbers", "codes", "mask")]
    per_set = ["set_numbers", "set_codes", "statistics", "sizes"]
    return [*per_table, *per_set, "item_columns", "item_values"]


def with_document(graph: Any, document: dict[str, Any]) -> bytes:
    """The bytes of the file, from an onnx.ModelProto."""
    tensors = dict[str, np.ndarray]()
    content = pack(document, tensors)
    arrays = {name: [a.dtype.str, base64.b64encode(a.data).decode()] for name, a in tensors.items()}
    graph.metadata_props.add(key=_VERSION, value=str(EXPORT_VERSION))
    graph.metadata_props.add(key=_DOCUMENT, value=json.dumps([content, arrays], allow_nan=False))
    # Two protocol buffers in a row read as one, so the checksum can follow all that it covers.
    last = type(graph)()
    last.metadata_props.add(key=_CHECKSUM, value="0" * _DIGITS)
    covered = graph.SerializeToString() + last.SerializeToString()[:-_DIGITS]
    return covered + _checksum(covered)


def read_verified(path: Path) -> bytes:
    content = path.read_bytes()
    if content[-_DIGITS:] == _checksum(content[:-_DIGITS]):
        return content
    if _DOCUMENT.encode() in content:
        raise ValueError(
            f"{path} is damaged or was changed: its checksum does not match. Restore it from a "
            "copy, or export the model again."
        )
    raise ValueError(
        f"{path} is cut short, or not a model written by sksets.export_onnx. If sksets.save wrote "
        "it, open it with sksets.load and export that."
    )


def read_document(path: Path, metadata: dict[str, str]) -> dict[str, Any]:
    version = int(metadata[_VERSION])
    if version > EXPORT_VERSION:
        raise ValueError(
            f"{path} has export format {version}, which is newer than format {EXPORT_VERSION}, the "
            "latest that this sksets reads. Upgrade sksets."
        )
    content, arrays = json.loads(metadata[_DOCUMENT])
    tensors = {
        name: np.frombuffer(base64.b64decode(text), dtype) for name, (dtype, text) in arrays.items()
    }
    return upgrade_export(unpack(content, tensors), version)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
