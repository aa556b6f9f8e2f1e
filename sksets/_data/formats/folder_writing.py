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

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.formats.atomic import remove_partials
from sksets._data.formats.folder import INT64, MAPPED, UINT64, load_folder
from sksets._data.formats.labels import decode_index, index_to_json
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
from sksets._data.readers.keys import Keys, check_same_types, merge_spellings, show_keys, stack_ids
from sksets._data.store.field import (
    Field,
    convert,
    level_places,
    take_rows,
    unify,
)
from sksets._data.store.hashing import fingerprints, hash_values
from sksets._data.store.store import Store, describe_table
from sksets._data.store.table import Table

Columns = list[tuple[Table, Field]]  # in the folder's order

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
        # A later piece may still decide the kind of a column that has no value.
        marked = [(t, f._replace(source="blank") if t.is_blank(f) else f) for t, f in store.columns]
        piece = store.with_columns(marked)
        manifest = _add(path, previous, piece) if append and previous else _write(path, [piece])
        write_manifest(path, manifest)
        _reclaim(path, manifest)


def _previous(path: Path) -> Manifest | None:
    """The manifest, or None if no save has finished here."""
    if (path / MANIFEST).exists():
        return read_manifest(path)
    if any(not file.with_suffix(".unfinished").exists() for file in data_files(path)):
        raise damaged(path, f"{MANIFEST} is missing")
    return None


def _write(path: Path, pieces: list[Store]) -> Manifest:
    """New files, beside any earlier ones."""
    columns = _unified(pieces)
    manifest = _empty_manifest(pieces[0]) | _layout(columns)
    data_file(path, manifest, "unfinished").touch()  # a mark, which `_reclaim` removes
    try:
        for number, piece in enumerate(pieces):  # the first brings all the levels
            _append(path, manifest, piece, columns, columns if number else [])
    except BaseException:
        for file in path.glob(f"{manifest['token']}.*"):
            file.unlink()
        raise
    return manifest


def _add(path: Path, manifest: Manifest, piece: Store) -> Manifest:
    """At the end of the files, unless a column has to widen."""
    saved = load_folder(path, verify=False)
    _check_alike(piece, saved)
    piece = _with_keys_of(piece, saved)
    columns = _unified([saved, piece])
    for (_, old), (_, new) in zip(saved.columns_and_keys, columns, strict=True):
        # Unused levels of a blank column are dropped, which would shift the new ones.
        has_unused_levels = old.source == "blank" and len(old.levels)
        if (old.kind, old.dtype) != (new.kind, new.dtype) or has_unused_levels:
            # The new files get checksums of their own, which would hide damage in the old ones.
            return _write(path, [load_folder(path, verify="auto"), piece])
    manifest |= _layout(columns)
    _append(path, manifest, piece, columns, saved.columns_and_keys)
    return manifest


def _unified(pieces: list[Store]) -> Columns:
    """Columns that can hold the values of the folder, and of any piece after it."""
    parts = [{field.name: field for _, field in piece.columns_and_keys} for piece in pieces]
    places = ["the folder", "the appended sets"][: len(pieces)]
    return [
        (table, unify([own[field.name] for own in parts], places))
        for table, field in pieces[0].columns_and_keys
    ]


def _empty_manifest(store: Store) -> Manifest:
    return {
        "token": secrets.token_hex(8),
        "named": store.named,
        "flat": True,
        "n_sets": 0,
        "n_shown": len(store.names),
        "times": {table.name: table.time.name for table in store.tables if table.time},
        "shares_rows": store.shares_rows,
        "linked": None if store.linked is None else list(store.linked),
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
    files = set(data_files(path)) - set(MAPPED.copy().values())
    # The marks go last, in case this save is killed too.
    for file in sorted(files, key=lambda file: file.suffix == ".unfinished"):
        if file.stem != token or file.suffix == ".unfinished":
            with suppress(PermissionError):  # on Windows, if another process maps it
                file.unlink()


def _check_alike(piece: Store, saved: Store) -> None:
    expected = _settings(saved)
    for what, ours in _settings(piece).items():
        theirs = expected[what]
        if ours != theirs:
            raise ValueError(
                f"The appended sets and the folder differ in their {what}: only the sets have "
                f"{list(ours - theirs)[:20]}, and only the folder has {list(theirs - ours)[:20]}. "
                "Build every piece in the same way."
            )


def _settings(store: Store) -> dict[str, set[Any]]:
    """What all the pieces of a folder must have in common."""
    cutoffs, groups = store.cutoffs, store.groups
    return {
        "columns": {f"{f.name!r} in {describe_table(t.name)}" for t, f in store.columns_and_keys},
        "naming of columns": {store.named},
        "number of key columns": {store.ids.nlevels if store.has_ids else 0},
        "tables and times": {(t.name, t.time and t.time.name) for t in store.tables},
        "cutoffs": {cutoffs is not None and str(getattr(cutoffs, "tz", True))},
        "window": set((store.window or {}).items()),
        "tables under other keys": {None if store.linked is None else tuple(sorted(store.linked))},
        "groups": {0 if groups is None else groups.nlevels},
    }


def _with_keys_of(piece: Store, saved: Store) -> Store:
    """With the key columns in the folder's order. Keys that clash with its own are refused."""
    if not (piece.has_ids and len(piece) and len(saved)):
        return piece
    ids: Any = decode_index(index_to_json(piece.ids))  # as the folder will hold them
    names = list(saved.ids.names)
    if list(ids.names) != names and ids.nlevels > 1 and set(ids.names) == set(names):
        ids = ids.reorder_levels(names)
        if piece.groups is not None and piece.groups.nlevels > 1:
            order = [name for name in names if name in piece.groups.names]
            piece = replace(piece, groups=piece.groups.reorder_levels(order))
    elif list(ids.names) != names:
        refuse(
            "unmatched_keys",
            f"The appended sets have the key {list(ids.names)}, but those in the folder have "
            f"{names}. Group every piece by the same key, or save these to another folder.",
        )
    try:
        check_same_types(ids, "the appended sets", saved.ids, "the folder")
    except ValueError as error:
        refuse("unmatched_keys", str(error))
    else:
        both = stack_ids([saved.ids, ids]).unique()
        if len(merge_spellings(Keys(both, np.arange(len(both)))).ids) < len(both):
            refuse(
                "repeated_keys",
                "The folder already has some of the appended keys, in another spelling, so each "
                "would be two sets. Put all the rows of a key in one piece.",
            )
    piece = replace(piece, features=replace(piece.features.compact(), labels=ids))
    # Numbers without a name are the row labels of some frame, and may start again in each piece.
    if not is_allowed("repeated_keys") and (ids.names != [None] or ids.dtype.kind != "i"):
        _check_whole_sets(piece, saved.take(np.flatnonzero(saved.ids.isin(ids))))
    return piece


def _check_whole_sets(piece: Store, earlier: Store) -> None:
    """`earlier` are the folder's sets with an id that the piece has too.

    Only candidates share an id. They have the same rows under that key, and differ in a set-level
    feature or in another key.
    """
    if not len(earlier):
        return
    seen, new = set(_traits(earlier)), _traits(piece)
    sizes = {key: size for key, size, _ in seen}
    is_split = np.array([sizes.get(key, size) != size for key, size, _ in new])
    is_repeat = np.array([own in seen if piece.shares_rows else own[0] in sizes for own in new])
    clashes = is_split | is_repeat
    if clashes.any():
        refuse(
            "repeated_keys",
            f"The folder already has {clashes.sum():,} of the appended keys, such as "
            f"{show_keys(piece.ids[clashes])}, so each would be two sets. Put all the rows of a "
            "key in one piece, and append each piece once.",
        )


def _traits(sets: Store) -> list[tuple[Any, int, int]]:
    """Each set's id, its number of rows under that key, and a hash of what tells candidates apart.

    That is the set-level features and the other keys.
    """
    linked = sets.linked or {}
    sizes = sets.sizes - sum(table.sizes for table in sets.tables if table.name in linked)
    features = fingerprints(replace(sets, tables=()))
    hashes = hash_values(features, *(linked[name] for name in sorted(linked)))
    return list(zip(sets.ids, sizes, hashes, strict=True))


def _layout(columns: Columns) -> Manifest:
    """The columns of one table that can share a matrix share a file, which is called a block."""
    described, blocks = [], dict[Hashable, dict[str, Any]]()
    for table, field in columns:
        key, dtype = (table.name, field.matrix_key), field.dtype.newbyteorder("<").str
        block = blocks.setdefault(key, {"dtype": dtype, "width": 0, "table": table.name})
        place = {"table": table.name, "block": list(blocks).index(key), "slot": block["width"]}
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


def _append(path: Path, manifest: Manifest, piece: Store, columns: Columns, known: Columns) -> None:
    """Add a piece to the files, and count it in the manifest. They have the levels of `known`."""
    tables = {table.name: table for table in piece.tables}
    for number, entry in enumerate(manifest["tables"]):
        rows = _append_sets(path, manifest, number, tables[entry["name"]], piece.has_ids)
        _append_blocks(path, manifest, rows, entry["n_rows"], columns)
        entry["n_rows"] += int(rows.sizes.sum())
    _append_blocks(path, manifest, piece.features, manifest["n_sets"], columns)
    if piece.linked:
        hashes = np.column_stack([piece.linked[name] for name in manifest["linked"]]).astype(UINT64)
        length = 8 * len(piece.linked) * manifest["n_sets"]
        _extend_mapped(data_file(path, manifest, "keys"), manifest, length, [hashes.tobytes()])

    n_known = {field.name: len(field.levels) for _, field in known}
    levels = {f.name: f.levels[n_known.get(f.name, 0) :].tolist() for _, f in columns}
    ids = piece.ids if piece.has_ids else None
    per_set = {"ids": ids, "cutoffs": piece.cutoffs, "groups": piece.groups}
    line: dict[str, Any] = {key: index_to_json(labels) for key, labels in per_set.items()}
    line |= {"levels": {name: new for name, new in levels.items() if new}}
    manifest["labels_bytes"], manifest["labels_crc32"] = _extend(
        data_file(path, manifest, "labels"),
        manifest["labels_bytes"],
        [json.dumps(line).encode() + b"\n"],
        manifest["labels_crc32"],
    )
    manifest["flat"] &= piece.flat
    manifest["n_sets"] += len(piece)


def _append_sets(path: Path, manifest: Manifest, number: int, table: Table, keyed: bool) -> Table:
    """Write which rows the sets hold in a table, and those rows' labels. Return the rows."""
    entry, per_set = manifest["tables"][number], {"sizes": table.sizes}
    if manifest["shares_rows"]:  # each is written once
        table, _, starts = table.union()
        per_set["starts"] = entry["n_rows"] + starts
    for part, values in per_set.items():
        file, key = data_file(path, manifest, part, number), f"{part}_crc32"
        content = values.astype(INT64).tobytes()
        _, entry[key] = _extend(file, 8 * manifest["n_sets"], [content], entry[key])

    # A table that was already in order has no labels, and its rows' positions stand for them.
    labels = pd.RangeIndex(table.n_rows) if table.labels is None and keyed else table.labels
    entry["origin"] &= labels is not None and labels.dtype.kind == "i" and not labels.hasnans
    if entry["origin"] and labels is not None:
        chunks = (np.asarray(labels[rows], dtype=INT64).tobytes() for rows in table.scan())
        file = data_file(path, manifest, "origin", number)
        _extend_mapped(file, manifest, 8 * entry["n_rows"], chunks)
    return table


def _append_blocks(
    path: Path, manifest: Manifest, rows: Table, n_rows: int, columns: Columns
) -> None:
    """Write one table's values, after the `n_rows` that its blocks have."""
    fields = {field.name: field for field in (*rows.columns, *rows.keys)}
    for number, block in enumerate(manifest["blocks"]):
        if block["table"] == rows.name:
            entries = zip(manifest["columns"], columns, strict=True)
            stored = [field for entry, (_, field) in entries if entry["block"] == number]
            chunks = _chunks(rows, [fields[field.name] for field in stored], stored)
            _extend_mapped(
                data_file(path, manifest, f"block{number}"),
                manifest,
                n_rows * block["width"] * np.dtype(block["dtype"]).itemsize,
                (chunk.astype(block["dtype"], copy=False).tobytes() for chunk in chunks),
            )


def _extend_mapped(file: Path, manifest: Manifest, length: int, contents: Iterable[bytes]) -> None:
    part, checksums = file.suffix[1:], manifest["checksums"]
    extended = _extend(file, length, contents, checksums.get(part, [0, 0])[1])
    if part in checksums or not manifest["n_sets"]:  # a file that began without one gets none
        checksums[part] = extended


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
