"""Writing a folder of sets.

Files only grow at their ends, and the manifest, which says how much of each counts, is replaced
last. So a reader needs no lock, and an interrupted save leaves the earlier sets whole. A fresh save
writes new files under a new token, and then deletes the old ones.
"""

import json
import os
import secrets
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.spellings import warn_of_similar_keys
from sksets._data.checks.warning import warn_of_data
from sksets._data.formats.atomic import remove_partials
from sksets._data.formats.folder import INT64, load_folder, mapped_files
from sksets._data.formats.labels import index_to_json
from sksets._data.formats.manifest import (
    MANIFEST,
    Damaged,
    Manifest,
    damaged,
    data_file,
    data_files,
    read_manifest,
    write_manifest,
)
from sksets._data.readers.keys import check_same_types, stack_ids
from sksets._data.store.field import (
    Field,
    convert,
    level_places,
    take_rows,
    unify,
)
from sksets._data.store.store import Store
from sksets._data.store.table import Table

# The folder's columns, in their order: the name of each one's table, and a field with no rows.
Columns = list[tuple[str, Field]]


_LOCK = ".sksets.lock"


def save_folder(store: Store, folder: str | os.PathLike[str], *, append: bool) -> None:
    from filelock import FileLock  # it takes long to import, and only writers need it

    path = Path(folder).resolve()
    path.mkdir(parents=True, exist_ok=True)
    with FileLock(path / _LOCK):
        try:
            previous = _previous(path)
        except Damaged:
            if append:
                raise
            previous = None
        else:
            _reclaim(path, previous)  # first, since a killed save may have filled the disk
        _reclaim(path, _write(path, store, previous if append else None))


def _previous(path: Path) -> Manifest | None:
    """The manifest, or None if no save has finished here."""
    if (path / MANIFEST).exists():
        return read_manifest(path)
    if any(not file.with_suffix(".unfinished").exists() for file in data_files(path)):
        raise damaged(path, f"{MANIFEST} is missing")
    return None


def _write(path: Path, store: Store, previous: Manifest | None) -> Manifest:
    """The sets after those of `previous`, and last the manifest."""
    # A later piece may still decide the kind of a column that has no value.
    marked = [(t, f._replace(source="blank") if t.is_blank(f) else f) for t, f in store.columns]
    pieces = [store.with_columns(marked)]
    columns = [
        (t.name, f.holding(np.empty((0, f.width), f.dtype))) for t, f in pieces[0].stored_columns
    ]
    if previous is not None:
        saved = load_folder(path)
        pieces = [saved, _align(pieces[0], saved)]
        columns = [
            (table.name, unify([old, new], ["the folder", "the appended sets"]))
            for (table, old), (_, new) in zip(
                saved.stored_columns, pieces[1].stored_columns, strict=True
            )
        ]
        if _fit_in_place(saved, columns):
            manifest = previous | _layout(columns)
            _append(
                path, manifest, pieces[1], columns, [len(f.levels) for _, f in saved.stored_columns]
            )
            write_manifest(path, manifest)
            return manifest
        # The new files get checksums of their own, which would hide damage in the old ones.
        load_folder(path, verify=bool(previous["checksums"]))

    # A first save, or a column had to widen: write new files beside any earlier ones.
    manifest = _empty_manifest(store) | _layout(columns)
    data_file(path, manifest, "unfinished").touch()  # a mark, which `_reclaim` removes
    try:
        for number, piece in enumerate(pieces):
            _append(path, manifest, piece, columns, [len(f.levels) * number for _, f in columns])
    except BaseException:
        for file in path.glob(f"{manifest['token']}.*"):
            file.unlink()
        raise
    write_manifest(path, manifest)
    return manifest


def _empty_manifest(store: Store) -> Manifest:
    return {
        "token": secrets.token_hex(8),
        "named": store.named,
        "flat": True,
        "n_sets": 0,
        "n_shown": len(store.names),
        "times": {table.name: table.time.name for table in store.tables if table.time},
        "has_cutoffs": store.cutoffs is not None,
        "window": store.window,
        "checksums": {},
        "labels_bytes": 0,
        "labels_crc32": 0,
        "tables": [
            {"name": table.name, "n_rows": 0, "origin": True, "sizes_crc32": 0, "starts_crc32": 0}
            for table in store.tables
        ],
    }


def _reclaim(path: Path, manifest: Manifest | None) -> None:
    """Delete the files of replaced and of unfinished saves. A mapped one waits for a later save."""
    remove_partials(path / MANIFEST)
    token = manifest and manifest["token"]
    files = set(data_files(path)) - mapped_files()
    # The marks go last, in case this save is killed too.
    for file in sorted(files, key=lambda file: file.suffix == ".unfinished"):
        if file.stem != token or file.suffix == ".unfinished":
            with suppress(PermissionError):  # on Windows, if another process maps it
                file.unlink()


def _align(piece: Store, saved: Store) -> Store:
    by_name = {(field.name, table.name): (table, field) for table, field in piece.stored_columns}
    expected = [(field.name, table.name) for table, field in saved.stored_columns]
    if by_name.keys() != set(expected) or piece.named != saved.named:
        differing = sorted({name for name, _ in by_name.keys() ^ set(expected)})
        raise ValueError(
            f"The appended sets and the folder differ in the columns {differing[:20]}. Give every "
            "piece the same columns and set-level features."
        )
    for what, (ours, theirs) in _settings(piece, saved).items():
        if ours != theirs:
            raise ValueError(
                f"The appended sets and the folder differ in their {what}: {ours} against "
                f"{theirs}. Build every piece in the same way."
            )
    tables = {table.name: table for table in piece.tables}
    piece = replace(piece, tables=tuple(tables[name] for name in saved.table_names))
    piece = piece.with_columns([by_name[key] for key in expected[: len(saved.names)]])
    return _with_keys_of(piece, saved)


def _with_keys_of(piece: Store, saved: Store) -> Store:
    """With the key columns in the folder's order. Keys that would not match its own are told."""
    if not (piece.has_ids and len(piece) and len(saved)):
        return piece
    ids, names = piece.ids, list(saved.ids.names)
    if list(ids.names) != names and ids.nlevels > 1 and set(ids.names) == set(names):
        ids = ids.reorder_levels(names)
        if piece.groups is not None and piece.groups.nlevels > 1:
            order = [name for name in names if name in piece.groups.names]
            piece = replace(piece, groups=piece.groups.reorder_levels(order))
    elif list(ids.names) != names:
        warn_of_data(
            f"The appended sets have the key {list(ids.names)}, but those in the folder have "
            f"{names}. They are stored as one key, by position."
        )
    try:
        check_same_types(ids, "the appended sets", saved.ids, "the folder")
    except ValueError as error:
        warn_of_data(str(error))
    else:
        warn_of_similar_keys(stack_ids([saved.ids, ids]).unique())
    return replace(piece, features=replace(piece.features.compact(), labels=ids))


def _settings(*stores: Store) -> dict[str, list[Any]]:
    return {
        "number of key columns": [s.ids.nlevels if s.has_ids else 0 for s in stores],
        "tables and times": [{t.name: t.time and t.time.name for t in s.tables} for s in stores],
        "cutoffs": [s.cutoffs is not None and str(getattr(s.cutoffs, "tz", True)) for s in stores],
        "window": [s.window for s in stores],
        "groups": [0 if s.groups is None else s.groups.nlevels for s in stores],
    }


def _fit_in_place(saved: Store, columns: Columns) -> bool:
    return all(
        (old.kind, old.dtype) == (new.kind, new.dtype)
        # Unused levels of a blank column are dropped, which would shift the new ones.
        and (old.source != "blank" or not len(old.levels))
        for (_, old), (_, new) in zip(saved.stored_columns, columns, strict=True)
    )


def _layout(columns: Columns) -> Manifest:
    """The columns of one table that can share a matrix share a file, which is called a block."""
    described, blocks = [], dict[Hashable, dict[str, Any]]()
    for table, field in columns:
        key, dtype = (table, field.matrix_key), field.dtype.newbyteorder("<").str
        block = blocks.setdefault(key, {"dtype": dtype, "width": 0, "table": table})
        place = {"table": table, "block": list(blocks).index(key), "slot": block["width"]}
        described.append({k: getattr(field, k) for k in ("name", "kind", "source", "zone")} | place)
        block["width"] += field.width
    return {"columns": described, "blocks": list(blocks.values())}


def _extend(file: Path, length: int, contents: Iterable[bytes], checksum: int = 0) -> list[int]:
    """Write after the first `length` bytes, whose checksum is given. Return the new two."""
    file.touch()
    with file.open("r+b") as stream:
        stream.seek(length)
        for content in contents:
            length, checksum = length + stream.write(content), zlib.crc32(content, checksum)
        stream.flush()
        with suppress(PermissionError):  # on Windows, if it is mapped
            stream.truncate()  # what an interrupted save left
        os.fsync(stream.fileno())
    return [length, checksum]


def _extend_mapped(file: Path, manifest: Manifest, length: int, contents: Iterable[bytes]) -> None:
    part, checksums = file.suffix[1:], manifest["checksums"]
    extended = _extend(file, length, contents, checksums.get(part, [0, 0])[1])
    if part in checksums or not manifest["n_sets"]:  # a file that began without one gets none
        checksums[part] = extended


def _append(
    path: Path, manifest: Manifest, piece: Store, columns: Columns, n_levels: list[int]
) -> None:
    """Add a piece to the files, given how many levels they hold, and update the manifest."""
    n_rows = {entry["name"]: entry["n_rows"] for entry in manifest["tables"]}
    n_rows[piece.features.name] = manifest["n_sets"]
    # Rows that several cutoffs share are written once.
    unions = {t.name: t.union() for t in piece.tables if manifest["has_cutoffs"]}
    written = {t.name: unions[t.name].rows if t.name in unions else t for t in piece.all_tables}
    for number, block in enumerate(manifest["blocks"]):
        positions = [j for j, entry in enumerate(manifest["columns"]) if entry["block"] == number]
        dtype = np.dtype(block["dtype"])
        chunks = _chunks(
            written[block["table"]],
            [piece.stored_columns[j][1] for j in positions],
            [columns[j][1] for j in positions],
        )
        _extend_mapped(
            data_file(path, manifest, f"block{number}"),
            manifest,
            n_rows[block["table"]] * block["width"] * dtype.itemsize,
            (chunk.astype(dtype, copy=False).tobytes() for chunk in chunks),
        )
    for number, table in enumerate(piece.tables):
        _append_per_set(path, manifest, number, "sizes", table.sizes)
        if unions:
            starts = n_rows[table.name] + unions[table.name].starts
            _append_per_set(path, manifest, number, "starts", starts)
        _append_row_labels(path, manifest, number, written[table.name], piece.has_ids)

    levels = {
        field.name: field.levels[known:].tolist()
        for (_, field), known in zip(columns, n_levels, strict=True)
        if len(field.levels) > known
    }
    ids = piece.ids if piece.has_ids else None
    per_set = {"ids": ids, "cutoffs": piece.cutoffs, "groups": piece.groups}
    encoded = {key: index_to_json(labels) for key, labels in per_set.items()}
    line = json.dumps(encoded | {"levels": levels}).encode() + b"\n"
    manifest["labels_bytes"], manifest["labels_crc32"] = _extend(
        data_file(path, manifest, "labels"),
        manifest["labels_bytes"],
        [line],
        manifest["labels_crc32"],
    )
    manifest["flat"] &= piece.flat
    manifest["n_sets"] += len(piece)


def _append_per_set(
    path: Path, manifest: Manifest, number: int, part: str, values: np.ndarray
) -> None:
    entry, file = manifest["tables"][number], data_file(path, manifest, part, number)
    content, key = values.astype(INT64).tobytes(), f"{part}_crc32"
    _, entry[key] = _extend(file, 8 * manifest["n_sets"], [content], entry[key])


def _append_row_labels(
    path: Path, manifest: Manifest, number: int, table: Table, keyed: bool
) -> None:
    entry, labels = manifest["tables"][number], table.labels
    if labels is None and keyed:
        labels = pd.RangeIndex(table.n_rows)  # a table that was already in order
    entry["origin"] &= labels is not None and labels.dtype.kind == "i" and not labels.hasnans
    if entry["origin"] and labels is not None:
        chunks = (np.asarray(labels[rows], dtype=INT64).tobytes() for rows in table.scan())
        _extend_mapped(
            data_file(path, manifest, "origin", number), manifest, 8 * entry["n_rows"], chunks
        )
    entry["n_rows"] += int(table.sizes.sum())


def _chunks(table: Table, fields: Sequence[Field], stored: Sequence[Field]) -> Iterator[np.ndarray]:
    """Yield the rows of one file, a bounded number at a time, as the columns `stored` hold them."""
    first = fields[0]
    scan = table.scan(max(len(fields), first.matrix.shape[1], stored[0].width))
    # Numbers that already share a matrix need one gather, however many columns they are.
    if stored[0].kind == "number" and all(
        field.matrix is first.matrix and field.kind == "number" for field in fields
    ):
        slots = [field.slot for field in fields]
        yield from (take_rows(first.matrix, rows).take(slots, axis=1) for rows in scan)
        return
    parts = [(f, c, level_places(f.levels, c.levels)) for f, c in zip(fields, stored, strict=True)]
    for rows in scan:
        yield np.column_stack([convert(f, rows, c, mapping) for f, c, mapping in parts])
