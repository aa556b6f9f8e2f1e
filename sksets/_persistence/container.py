"""The file: safetensors, holding the arrays, a JSON document, and a checksum of both.

safetensors is imported on use, so that `make gpu-check` runs on a machine without it.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from sksets._data import replacing
from sksets._migrations import MODEL_VERSION, check_model_version

_DOCUMENT = "document"


def write_container(path: Path, document: Any, tensors: dict[str, np.ndarray]) -> None:
    import safetensors.numpy

    # As a tensor, the document escapes the limit on the size of a header.
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    tensors = tensors | {_DOCUMENT: np.frombuffer(text, np.uint8)}
    metadata = {"sksets_format": str(MODEL_VERSION), "sha256": _checksum(tensors, MODEL_VERSION)}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read_container(path: Path) -> tuple[int, Any, dict[str, np.ndarray]]:
    """The format version, the document and the arrays."""
    import safetensors

    path.open("rb").close()  # for Python's own errors about missing files and folders
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            version = metadata.get("sksets_format", "")
            if not version.isdecimal():
                raise ValueError(f"{path} is not a model written by sksets.save.")
            check_model_version(int(version))
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is cut short, damaged, or not a model written by sksets.save ({error}). If it "
            "is a pickle, open it with pickle or joblib, and if it is an ONNX export, with "
            "sksets.serving.load."
        ) from error
    if metadata.get("sha256") != _checksum(tensors, int(version)):
        raise ValueError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
    return int(version), json.loads(tensors.pop(_DOCUMENT).tobytes()), tensors


def _checksum(tensors: dict[str, np.ndarray], version: int) -> str:
    """From format 9 on it covers the version, as a wrong one would start the wrong migrations."""
    digest = hashlib.sha256(str(version).encode() if version >= 9 else b"")
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype.str}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
