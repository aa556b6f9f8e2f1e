"""Opening a folder of sets: raw arrays that are mapped, not read."""

import json
import os
import weakref
import zlib
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.formats.labels import decode_index
from sksets._data.formats.manifest import MANIFEST, Manifest, damaged, data_file, read_manifest
from sksets._data.readers.keys import stack_ids
from sksets._data.store.field import Field
from sksets._data.store.store import MappedFolder, Store, feature_table
from sksets._data.store.table import Table

INT64, UINT64, _BYTE = np.dtype("<i8"), np.dtype("<u8"), np.dtype("u1")

Verify = bool | Literal["auto"]

# The file behind each mapping that an array of this process still uses.
MAPPED: weakref.WeakKeyDictionary[Any, Path] = weakref.WeakKeyDictionary()


def load_folder(folder: str | os.PathLike[str], verify: Verify) -> Store:
    """It takes no lock, so that a folder may be read-only."""
    path = Path(folder).resolve()
    manifest = read_manifest(path)
    try:
        if verify and (manifest["checksums"] or verify != "auto"):
            _verify_mapped_files(path, manifest)
        return _map(path, manifest)
    except FileNotFoundError:
        if read_manifest(path)["token"] == manifest["token"]:
            raise
        return load_folder(path, verify)  # another process replaced the sets meanwhile


def _verify_mapped_files(path: Path, manifest: Manifest) -> None:
    if not manifest["checksums"]:
        warn_of_data(
            f"An older sksets saved the sets in {str(path)!r} without checksums of the elements, "
            "so those cannot be verified. Save the sets again to add them."
        )
    for part, (length, expected) in manifest["checksums"].items():
        _read_verified(data_file(path, manifest, part), _BYTE, length, expected)


def _map(path: Path, manifest: Manifest) -> Store:
    file = data_file(path, manifest, "labels")
    lines = _read_verified(file, _BYTE, manifest["labels_bytes"], manifest["labels_crc32"])
    pieces = [json.loads(line) for line in lines.tobytes().splitlines()]
    tables = tuple(_map_table(path, manifest, number) for number in range(len(manifest["tables"])))
    features = feature_table((), manifest["n_sets"], _joined(pieces, "ids"))
    n_rows = {table.name: table.n_rows for table in (*tables, features)}

    matrices = tuple(
        _map_array(
            data_file(path, manifest, f"block{number}"),
            np.dtype(block["dtype"]),
            (n_rows[block["table"]], block["width"]),
        )
        for number, block in enumerate(manifest["blocks"])
    )
    columns = []
    for column in manifest["columns"]:
        levels = [level for piece in pieces for level in piece["levels"].get(column["name"], ())]
        field = Field(
            matrix=matrices[column["block"]],
            levels=np.array(levels, dtype=object),
            **{key: column[key] for key in ("name", "kind", "slot", "source", "zone")},
        )
        columns.append((column["table"], field))
    folder = MappedFolder(str(path), manifest["token"], matrices)
    store = Store(tables, features, (), manifest["named"], manifest["flat"], folder)
    return replace(
        store.with_stored_columns(columns, manifest["times"], manifest["n_shown"]),
        cutoffs=_joined(pieces, "cutoffs"),
        window=manifest["window"],
        linked=None if manifest["linked"] is None else _read_keys(path, manifest),
        groups=_joined(pieces, "groups"),
    )


def _map_table(path: Path, manifest: Manifest, number: int) -> Table:
    """A table's sets and row labels, still without columns."""
    entry, labels = manifest["tables"][number], None

    def per_set(part: str) -> np.ndarray:
        file = data_file(path, manifest, part, number)
        return _read_verified(file, INT64, manifest["n_sets"], entry[f"{part}_crc32"]).copy()

    if entry["origin"]:
        rows = _map_array(data_file(path, manifest, "origin", number), INT64, (entry["n_rows"],))
        labels = pd.Index(rows, copy=False)
    if not manifest["shares_rows"]:
        return Table.from_sizes(entry["name"], (), per_set("sizes"), labels)
    starts = per_set("starts")
    return Table(entry["name"], (), entry["n_rows"], starts, starts + per_set("sizes"), labels)


def _read_keys(path: Path, manifest: Manifest) -> dict[str, np.ndarray]:
    """`Store.linked`, from a file with a row for each set and a column for each linked table."""
    names = manifest["linked"]
    if not names:
        return {}
    file, (_, checksum) = data_file(path, manifest, "keys"), manifest["checksums"]["keys"]
    hashes = _read_verified(file, UINT64, manifest["n_sets"] * len(names), checksum)
    return {name: hashes[j :: len(names)].copy() for j, name in enumerate(names)}


def _joined(pieces: list[dict], key: str) -> pd.Index | None:
    """A label per set, from the pieces that the folder was written in."""
    if any(piece.get(key) is None for piece in pieces):
        return None
    # An index costs pandas far more than a label does, and every append opens the folder. So
    # pieces that follow each other with the same types are decoded as one.
    found: list[Any] = []
    for _, run in groupby((piece[key] for piece in pieces), _types):
        levels = [
            same[0] | {"values": [value for level in same for value in level["values"]]}
            for same in zip(*run, strict=True)
        ]
        found.append(decode_index(levels))
    return stack_ids(found)


def _types(levels: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    return [(level["name"], level["zone"], level.get("dtype")) for level in levels]


def _read_verified(file: Path, dtype: np.dtype, length: int, checksum: int) -> np.ndarray:
    """The start of a file. An interrupted save may have left more after it."""
    values = _map_array(file, dtype, (length,))
    if zlib.crc32(values.data) != checksum:
        raise damaged(file.parent, f"{file.name} fails its checksum")
    return values


def _map_array(file: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    if dtype.kind not in "biufM":
        raise damaged(file.parent, f"{MANIFEST} is inconsistent")
    if file.stat().st_size < dtype.itemsize * np.prod(shape, dtype=object):
        raise damaged(file.parent, f"{file.name} is truncated")
    if 0 in shape:
        return np.empty(shape, dtype)
    mapped = np.memmap(file, dtype=dtype, mode="r", shape=shape)
    MAPPED[mapped.base] = file
    return np.asarray(mapped)
