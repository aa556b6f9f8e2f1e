"""The file that says what a folder of sets holds, and names the folder's other files."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from sksets._data.formats.atomic import replacing
from sksets._migrations import upgrade_manifest

FORMAT_VERSION = 4
MANIFEST = "sksets.json"
_DATA_FILE = re.compile(r"[0-9a-f]{16}\.(labels|keys|unfinished|(block|sizes|starts|origin)\d*)")

Manifest = dict[str, Any]


class Damaged(ValueError):
    """A folder of ours that cannot be read, and that a new save may replace."""


def damaged(path: Path, problem: str) -> Damaged:
    return Damaged(f"The sets in {str(path)!r} are damaged: {problem}. Save them again.")


def data_file(path: Path, manifest: Manifest, part: str, table: int = 0) -> Path:
    """A file of the sets. Those of the first table have no number."""
    return path / f"{manifest['token']}.{part}{table or ''}"


def data_files(path: Path) -> list[Path]:
    """Those of any sets that were ever saved here, whole or not."""
    return [file for file in path.iterdir() if _DATA_FILE.fullmatch(file.name)]


def _checksum(manifest: Manifest) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise FileNotFoundError(
            f"{str(path)!r} has no {MANIFEST}. Pass a folder that SetArray.save wrote."
        )
    try:
        document = json.loads((path / MANIFEST).read_bytes())
        version, is_ours = document["version"], document["format"] == "sksets.SetArray"
    except (ValueError, KeyError, TypeError, RecursionError):
        is_ours = False
    if not is_ours and data_files(path):
        raise damaged(path, f"{MANIFEST} cannot be read")
    if not is_ours:
        raise ValueError(
            f"{str(path / MANIFEST)!r} is damaged, or was not written by SetArray.save. Save the "
            "sets to another folder."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{str(path)!r} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sksets."
        )
    manifest = document.get("contents")
    if not isinstance(manifest, dict) or document.get("crc32") != _checksum(manifest):
        raise damaged(path, f"{MANIFEST} fails its checksum")
    if not re.fullmatch("[0-9a-f]{16}", str(manifest.get("token"))):
        raise damaged(path, f"{MANIFEST} is inconsistent")
    return upgrade_manifest(manifest)


def write_manifest(path: Path, manifest: Manifest) -> None:
    document = {
        "format": "sksets.SetArray",
        "version": FORMAT_VERSION,
        "crc32": _checksum(manifest),
        "contents": manifest,
    }
    with replacing(path / MANIFEST) as file:
        file.write(json.dumps(document, indent=1).encode() + b"\n")
