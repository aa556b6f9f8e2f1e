"""The file that says what a folder of sets holds, and names the folder's other files."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from sksets._data.checks.schema import name_table
from sksets._data.formats.atomic import replacing
from sksets._data.store.store import ELEMENTS

FORMAT_VERSION = 3
MANIFEST = "sksets.json"
_DATA_FILE = re.compile(r"[0-9a-f]{16}\.(labels|unfinished|(block|sizes|starts|origin)\d*)")

Manifest = dict[str, Any]


class Damaged(ValueError):
    pass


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
    manifest = _upgrade_1(manifest) if version == 1 else manifest
    # By the part of its name, the checksum of each mapped file. Formats 1 and 2 had none.
    return {"checksums": {}} | manifest


def write_manifest(path: Path, manifest: Manifest) -> None:
    document = {
        "format": "sksets.SetArray",
        "version": FORMAT_VERSION,
        "crc32": _checksum(manifest),
        "contents": manifest,
    }
    with replacing(path / MANIFEST) as file:
        file.write(json.dumps(document, indent=1).encode() + b"\n")


def _upgrade_1(manifest: Manifest) -> Manifest:
    """Format 1 had one table of elements. Its files are those of format 2."""
    table = {"name": ELEMENTS, "n_rows": manifest.pop("n_elements")}
    table |= {key: manifest.pop(key) for key in ("origin", "sizes_crc32")}
    renamed = {key: [name_table(entry) for entry in manifest[key]] for key in ("columns", "blocks")}
    added = {"n_shown": len(manifest["columns"]), "times": {}, "has_cutoffs": False, "window": None}
    return manifest | renamed | added | {"tables": [table | {"starts_crc32": 0}]}
