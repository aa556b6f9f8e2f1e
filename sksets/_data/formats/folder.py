"""Opening a folder of sets: raw arrays that are mapped, not read."""

import json
import os
import weakref
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.formats.labels import index_from_json
from sksets._data.formats.manifest import MANIFEST, Manifest, damaged, data_file, read_manifest
from sksets._data.readers.keys import stack_ids
from sksets._data.store.field import Field, Kind
from sksets._data.store.store import MappedFolder, Store, feature_table
from sksets._data.store.table import Table

INT64 = np.dtype("<i8")
_VERIFIED_BYTES = 2**24  # read at a time

# The file behind each mapping that an array of this process still uses.
_MAPPED: weakref.WeakKeyDictionary[Any, Path] = weakref.WeakKeyDictionary()


def load_folder(folder: str | os.PathLike[str], verify: bool = False) -> Store:
    """It takes no lock, so that a folder may be read-only."""
    path = Path(folder).resolve()
    manifest = read_manifest(path)
    try:
        store = _map(path, manifest)
        if verify:
            _verify_mapped_files(path, manifest)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise damaged(path, f"{MANIFEST} is inconsistent") from error
    except FileNotFoundError:
        if read_manifest(path)["token"] == manifest["token"]:
            raise
        return load_folder(path, verify)  # another process replaced the sets meanwhile
    return store


def mapped_files() -> set[Path]:
    return set(_MAPPED.copy().values())


def _verify_mapped_files(path: Path, manifest: Manifest) -> None:
    if not manifest["checksums"]:
        warn_of_data(
            f"An older sksets saved the sets in {str(path)!r} without checksums of the elements, "
            "so those cannot be verified. Save the sets again to add them."
        )
    for part, (length, expected) in manifest["checksums"].items():
        file, checksum = data_file(path, manifest, part), 0
        with file.open("rb") as stream:
            for start in range(0, length, _VERIFIED_BYTES):
                checksum = zlib.crc32(stream.read(min(_VERIFIED_BYTES, length - start)), checksum)
        if checksum != expected:
            raise damaged(path, f"{file.name} fails its checksum")


def _map(path: Path, manifest: Manifest) -> Store:
    file = data_file(path, manifest, "labels")
    lines = file.read_bytes()[: manifest["labels_bytes"]]
    _verify(file, lines, manifest["labels_crc32"])
    pieces = [json.loads(line) for line in lines.splitlines()]
    tables = tuple(_map_table(path, manifest, number) for number in range(len(manifest["tables"])))
    features = feature_table((), manifest["n_sets"], _joined(pieces, "ids"))
    by_name = {table.name: table for table in (*tables, features)}

    matrices = tuple(
        _map_array(
            data_file(path, manifest, f"block{number}"),
            np.dtype(block["dtype"]),
            (by_name[block["table"]].n_rows, block["width"]),
        )
        for number, block in enumerate(manifest["blocks"])
    )
    columns = []
    for column in manifest["columns"]:
        if column["kind"] not in get_args(Kind):
            raise damaged(path, f"{MANIFEST} is inconsistent")
        levels = [level for piece in pieces for level in piece["levels"].get(column["name"], ())]
        field = Field(
            matrix=matrices[column["block"]],
            levels=np.array(levels, dtype=object),
            **{key: column[key] for key in ("name", "kind", "slot", "source", "zone")},
        )
        columns.append((by_name[column["table"]], field))
    folder = MappedFolder(str(path), manifest["token"], matrices)
    store = Store(tables, features, (), manifest["named"], manifest["flat"], folder)
    return replace(
        store.with_columns(columns).with_times(manifest["times"]),
        names=tuple(field.name for _, field in columns[: manifest["n_shown"]]),
        cutoffs=_joined(pieces, "cutoffs"),
        window=manifest["window"],
        groups=_joined(pieces, "groups"),
    )


def _map_table(path: Path, manifest: Manifest, number: int) -> Table:
    """A table's sets and row labels, still without columns."""
    entry, labels = manifest["tables"][number], None

    def per_set(part: str) -> np.ndarray:
        file = data_file(path, manifest, part, number)
        values = np.array(_map_array(file, INT64, (manifest["n_sets"],)))
        _verify(file, values.tobytes(), entry[f"{part}_crc32"])
        return values

    if entry["origin"]:
        rows = _map_array(data_file(path, manifest, "origin", number), INT64, (entry["n_rows"],))
        labels = pd.Index(rows, copy=False)
    if not manifest["has_cutoffs"]:
        return Table.from_sizes(entry["name"], (), per_set("sizes"), labels)
    starts = per_set("starts")
    return Table(entry["name"], (), entry["n_rows"], starts, starts + per_set("sizes"), labels)


def _joined(pieces: list[dict], key: str) -> pd.Index | None:
    """A label per set, from the pieces that the folder was written in."""
    found = [index for piece in pieces if (index := index_from_json(piece.get(key))) is not None]
    return stack_ids(found) if len(found) == len(pieces) else None


def _verify(file: Path, content: bytes, checksum: int) -> None:
    if zlib.crc32(content) != checksum:
        raise damaged(file.parent, f"{file.name} fails its checksum")


def _map_array(file: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    if dtype.kind not in "biufM":
        raise damaged(file.parent, f"{MANIFEST} is inconsistent")
    if file.stat().st_size < dtype.itemsize * np.prod(shape, dtype=object):
        raise damaged(file.parent, f"{file.name} is truncated")
    if 0 in shape:
        return np.empty(shape, dtype)
    mapped = np.memmap(file, dtype=dtype, mode="r", shape=shape)
    _MAPPED[mapped.base] = file
    return np.asarray(mapped)
