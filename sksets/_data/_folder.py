"""The folder format: raw arrays that grow at the end, and a manifest that is replaced last."""

import json
import os
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from sksets._data._field import (
    Field,
    Kind,
    convert,
    group_by_dtype,
    level_mapping,
    take_rows,
    unify,
)
from sksets._data._labels import index_from_json, index_to_json
from sksets._data._store import Mapping, Store, offsets_of

FORMAT_VERSION = 1
MANIFEST = "sksets.json"
_INT64 = np.dtype("<i8")
_COLUMN_KEYS = ("name", "kind", "set_level", "source", "zone")

Manifest = dict[str, Any]


def load_folder(folder: str | os.PathLike[str]) -> Store:
    path = Path(folder).resolve()
    manifest = _read_manifest(path)
    try:
        return _map(path, manifest)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise _damaged(path, f"{MANIFEST} is inconsistent") from error


def save_folder(store: Store, folder: str | os.PathLike[str], *, append: bool) -> None:
    path = Path(folder).resolve()
    path.mkdir(parents=True, exist_ok=True)
    previous = _read_manifest(path) if (path / MANIFEST).exists() else None
    pieces = [_mark_blank(store)]
    columns = [field.holding(np.empty(0, field.dtype)) for field in pieces[0].fields]
    if append and previous is not None:
        saved = load_folder(path)
        pieces = [saved, _align(pieces[0], saved)]
        columns = [
            unify(pair, ["the folder", "the appended sets"])
            for pair in zip(saved.fields, pieces[1].fields, strict=True)
        ]
        if _fit_in_place(saved, columns):
            manifest = previous | _layout(columns)
            _append(path, manifest, pieces[1], columns, [len(f.levels) for f in saved.fields])
            _write_manifest(path, manifest)
            return

    # A first save, or a column had to widen: write new files beside any earlier ones.
    manifest = _layout(columns) | {
        "token": secrets.token_hex(8),
        "named": store.named,
        "flat": True,
        "origin": True,
        "n_sets": 0,
        "n_elements": 0,
        "sizes_crc32": 0,
        "labels_bytes": 0,
        "labels_crc32": 0,
    }
    try:
        for number, piece in enumerate(pieces):
            _append(path, manifest, piece, columns, [len(c.levels) * number for c in columns])
    except BaseException:
        _remove(path, manifest)
        raise
    _write_manifest(path, manifest)
    if previous is not None:
        _remove(path, previous)


def _damaged(path: Path, problem: str) -> ValueError:
    return ValueError(f"The sets in {str(path)!r} are damaged: {problem}. Save them again.")


def _file(path: Path, manifest: Manifest, part: str) -> Path:
    return path / f"{manifest['token']}.{part}"


def _checksum(manifest: Manifest) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise FileNotFoundError(
            f"{str(path)!r} has no {MANIFEST}. Pass a folder that SetArray.save wrote."
        )
    try:
        document = json.loads((path / MANIFEST).read_bytes())
        version, is_ours = document["version"], document["format"] == "sksets.SetArray"
    except (ValueError, KeyError, TypeError, RecursionError):
        is_ours = False
    if not is_ours:
        raise ValueError(
            f"{str(path / MANIFEST)!r} is damaged, or was not written by SetArray.save. Save the "
            "sets to another folder."
        )
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{str(path)!r} has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade sksets."
        )
    manifest = document.get("contents")
    if not isinstance(manifest, dict) or document.get("crc32") != _checksum(manifest):
        raise _damaged(path, f"{MANIFEST} fails its checksum")
    if not re.fullmatch("[0-9a-f]{16}", str(manifest.get("token"))):
        raise _damaged(path, f"{MANIFEST} is inconsistent")
    return manifest


def _write_manifest(path: Path, manifest: Manifest) -> None:
    document = {
        "format": "sksets.SetArray",
        "version": FORMAT_VERSION,
        "crc32": _checksum(manifest),
        "contents": manifest,
    }
    draft = _file(path, manifest, "draft")
    _extend(draft, 0, [json.dumps(document, indent=1).encode() + b"\n"])
    draft.replace(path / MANIFEST)


def _remove(path: Path, manifest: Manifest) -> None:
    blocks = [f"block{number}" for number in range(len(manifest["blocks"]))]
    for part in ("sizes", "labels", "origin", *blocks):
        _file(path, manifest, part).unlink(missing_ok=True)


def _map_array(file: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    if dtype.kind not in "biufM":
        raise _damaged(file.parent, f"{MANIFEST} is inconsistent")
    if file.stat().st_size < dtype.itemsize * np.prod(shape, dtype=object):
        raise _damaged(file.parent, f"{file.name} is truncated")
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(file, dtype=dtype, mode="r", shape=shape))


def _map(path: Path, manifest: Manifest) -> Store:
    n_sets, n_elements = manifest["n_sets"], manifest["n_elements"]
    sizes = _map_array(_file(path, manifest, "sizes"), _INT64, (n_sets,))
    labels = _file(path, manifest, "labels").read_bytes()[: manifest["labels_bytes"]]
    for part, content in (("sizes", sizes.tobytes()), ("labels", labels)):
        if zlib.crc32(content) != manifest[f"{part}_crc32"]:
            raise _damaged(path, f"{_file(path, manifest, part).name} fails its checksum")
    pieces = [json.loads(line) for line in labels.splitlines()]

    blocks = tuple(
        _map_array(
            _file(path, manifest, f"block{number}"),
            np.dtype(block["dtype"]),
            (n_sets if block["set_level"] else n_elements, block["width"]),
        )
        for number, block in enumerate(manifest["blocks"])
    )
    fields = []
    for column in manifest["columns"]:
        if column["kind"] not in get_args(Kind):
            raise _damaged(path, f"{MANIFEST} is inconsistent")
        levels = [level for piece in pieces for level in piece["levels"].get(column["name"], ())]
        stored = {"block": blocks[column["block"]], "levels": np.array(levels, dtype=object)}
        fields.append(Field(**column | stored))

    ids = [index for p in pieces if (index := index_from_json(p["ids"])) is not None]
    origin = None
    if manifest["origin"]:
        rows = _map_array(_file(path, manifest, "origin"), _INT64, (n_elements,))
        origin = pd.Index(rows, copy=False)
    return Store(
        tuple(fields),
        offsets_of(sizes),
        named=manifest["named"],
        flat=manifest["flat"],
        ids=ids[0].append(ids[1:]) if len(ids) == len(pieces) else None,
        origin=origin,
        mapping=Mapping(str(path), manifest["token"], blocks),
    )


def _mark_blank(store: Store) -> Store:
    """Mark the columns with no value, whose kind a later piece may still decide."""
    fields = [f._replace(source="blank") if store.is_blank(f) else f for f in store.fields]
    return replace(store, fields=tuple(fields))


def _align(piece: Store, saved: Store) -> Store:
    by_name = {(field.name, field.set_level): field for field in piece.fields}
    expected = [(field.name, field.set_level) for field in saved.fields]
    if by_name.keys() != set(expected) or piece.named != saved.named:
        differing = sorted({name for name, _ in by_name.keys() ^ set(expected)})
        raise ValueError(
            f"The appended sets and the folder differ in the columns {differing[:20]}. Give every "
            "piece the same columns and set-level features."
        )
    levels = [0 if store.ids is None else store.ids.nlevels for store in (piece, saved)]
    if levels[0] != levels[1]:
        raise ValueError(
            f"The appended sets have {levels[0]} key columns, but those in the folder have "
            f"{levels[1]}. Build every piece in the same way."
        )
    return replace(piece, fields=tuple(by_name[key] for key in expected))


def _fit_in_place(saved: Store, columns: Sequence[Field]) -> bool:
    return all(
        (old.kind, old.dtype) == (new.kind, new.dtype)
        # Unused levels of a blank column are dropped, which would shift the new ones.
        and (old.source != "blank" or not len(old.levels))
        for old, new in zip(saved.fields, columns, strict=True)
    )


def _layout(columns: Sequence[Field]) -> Manifest:
    described = [{key: getattr(column, key) for key in _COLUMN_KEYS} for column in columns]
    blocks = []
    for number, group in enumerate(group_by_dtype(columns)):
        first = columns[group[0]]
        dtype = first.dtype.newbyteorder("<").str
        blocks.append({"dtype": dtype, "width": len(group), "set_level": first.set_level})
        for slot, position in enumerate(group):
            described[position] |= {"block": number, "slot": slot}
    return {"columns": described, "blocks": blocks}


def _extend(file: Path, length: int, contents: Iterable[bytes]) -> None:
    """Write after the first ``length`` bytes, dropping what an interrupted save left there."""
    with file.open("ab") as stream:
        if stream.tell() != length:
            stream.truncate(length)
        for content in contents:
            stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _append(
    path: Path, manifest: Manifest, piece: Store, columns: Sequence[Field], n_levels: list[int]
) -> None:
    """Add a piece to the files, given how many levels they hold, and update the manifest."""
    for number, group in enumerate(group_by_dtype(columns)):
        block = manifest["blocks"][number]
        dtype = np.dtype(block["dtype"])
        rows = manifest["n_sets" if block["set_level"] else "n_elements"]
        chunks = _chunks(piece, [piece.fields[j] for j in group], [columns[j] for j in group])
        _extend(
            _file(path, manifest, f"block{number}"),
            rows * len(group) * dtype.itemsize,
            (chunk.astype(dtype, copy=False).tobytes() for chunk in chunks),
        )

    origin = piece.origin
    if origin is None and piece.ids is not None:
        origin = pd.RangeIndex(piece.offsets[-1])  # a table that was already in order
    manifest["origin"] &= origin is not None and origin.dtype.kind == "i" and not origin.hasnans
    if manifest["origin"] and origin is not None:
        labels = (np.asarray(origin[span], dtype=_INT64).tobytes() for span in piece.spans(False))
        _extend(_file(path, manifest, "origin"), 8 * manifest["n_elements"], labels)

    sizes = piece.sizes.astype(_INT64).tobytes()
    _extend(_file(path, manifest, "sizes"), 8 * manifest["n_sets"], [sizes])
    ids = None if piece.ids is None else piece.ids[piece.set_positions]
    levels = {
        column.name: column.levels[known:].tolist()
        for column, known in zip(columns, n_levels, strict=True)
        if len(column.levels) > known
    }
    line = json.dumps({"ids": index_to_json(ids), "levels": levels}).encode() + b"\n"
    _extend(_file(path, manifest, "labels"), manifest["labels_bytes"], [line])

    manifest["flat"] &= piece.flat
    manifest["n_sets"] += len(piece)
    manifest["n_elements"] += int(piece.sizes.sum())
    manifest["sizes_crc32"] = zlib.crc32(sizes, manifest["sizes_crc32"])
    manifest["labels_crc32"] = zlib.crc32(line, manifest["labels_crc32"])
    manifest["labels_bytes"] += len(line)


def _chunks(piece: Store, fields: list[Field], columns: list[Field]) -> Iterator[np.ndarray]:
    """Yield the rows of one of the folder's blocks, a bounded number at a time."""
    first = fields[0]
    spans = piece.spans(first.set_level, max(len(fields), first.block.shape[1]))
    if columns[0].kind == "number" and all(
        field.block is first.block and field.kind == "number" for field in fields
    ):
        slots = [field.slot for field in fields]
        yield from (take_rows(first.block, span).take(slots, axis=1) for span in spans)
        return
    parts = [(f, c, level_mapping(f, c)) for f, c in zip(fields, columns, strict=True)]
    for span in spans:
        yield np.column_stack([convert(f, span, c, mapping) for f, c, mapping in parts])
