"""The versioned state that a SetArray is pickled as: builtins and numpy arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from sksets._data.formats.folder import load_folder
from sksets._data.formats.labels import decode_index, encode_index
from sksets._data.store.field import Field
from sksets._data.store.store import Store, feature_table
from sksets._data.store.table import Table

STATE_VERSION = 3
_FIELD_KEYS = ("name", "kind", "slot", "source", "levels", "zone", "keys", "key_codes")


def to_state(store: Store) -> dict[str, Any]:
    """Describe the sets in view: by value if they are in memory, by path if they are mapped."""
    folder = store.folder
    if folder is None:
        store = store.compact()
    mapped = {id(matrix): number for number, matrix in enumerate(folder.matrices if folder else ())}
    matrices = {id(field.matrix): field.matrix for _, field in store.columns_and_keys}
    numbers = {key: number for number, key in enumerate(matrices)}
    state = {
        "version": STATE_VERSION,
        "named": store.named,
        "flat": store.flat,
        "lineage": list(store.lineage),
        # A mapped matrix is given by its number in the folder.
        "blocks": [mapped.get(key, matrix) for key, matrix in matrices.items()],
        "columns": [
            {key: getattr(field, key) for key in _FIELD_KEYS}
            | {"table": table.name, "block": numbers[id(field.matrix)]}
            for table, field in store.columns_and_keys
        ],
        "n_shown": len(store.names),
        "times": {table.name: table.time.name for table in store.tables if table.time},
        "cutoffs": encode_index(store.cutoffs),
        "window": store.window,
        "linked": store.linked,
        "groups": encode_index(store.groups),
    }
    if folder is None:
        tables = [
            {key: getattr(table, key) for key in ("name", "n_rows", "starts", "stops")}
            | {"labels": encode_index(table.labels)}
            for table in store.tables
        ]
        return state | {
            "folder": None,
            "tables": tables,
            "ids": encode_index(store.features.labels),
        }
    # The count keeps sets that are appended later out of the view.
    where = {"path": folder.path, "token": folder.token, "n_sets": store.features.n_rows}
    rows = None if store.features.is_whole else store.features.starts
    return state | {"folder": where, "rows": rows, "tables": list(store.table_names)}


def from_state(state: dict[str, Any]) -> Store:
    if state.get("version") != STATE_VERSION:
        raise ValueError(
            f"This SetArray was pickled in format {state.get('version')}, and this release reads "
            f"formats up to {STATE_VERSION}. Upgrade sksets."
        )
    store = _in_memory(state) if state["folder"] is None else _mapped(state)
    mapped = store.folder.matrices if store.folder else ()
    matrices = [mapped[m] if isinstance(m, int) else np.asarray(m) for m in state["blocks"]]
    columns = [
        (c["table"], Field(matrix=matrices[c["block"]], **{k: c[k] for k in _FIELD_KEYS}))
        for c in state["columns"]
    ]
    return replace(
        store.with_stored_columns(columns, state["times"], state["n_shown"]),
        cutoffs=decode_index(state["cutoffs"]),
        window=state["window"],
        linked=state["linked"],
        groups=decode_index(state["groups"]),
        named=state["named"],
        flat=state["flat"],
        lineage=tuple(state["lineage"]),
    )


def _in_memory(state: dict[str, Any]) -> Store:
    """The sets, still without columns."""
    tables = tuple(
        Table(
            t["name"],
            (),
            t["n_rows"],
            np.asarray(t["starts"]),
            np.asarray(t["stops"]),
            decode_index(t["labels"]),
        )
        for t in state["tables"]
    )
    return Store(tables, feature_table((), len(tables[0].starts), decode_index(state["ids"])), ())


def _mapped(state: dict[str, Any]) -> Store:
    where = state["folder"]
    store = load_folder(where["path"], verify=False)  # or each worker would read it all again
    if store.folder is None or store.folder.token != where["token"]:
        raise ValueError(
            f"The sets in {where['path']!r} were replaced after this SetArray was loaded. "
            "Open them again with SetArray.load."
        )
    tables = {table.name: table for table in store.tables}
    store = replace(store, tables=tuple(tables[name] for name in state["tables"]))
    return store.take(slice(where["n_sets"]) if state["rows"] is None else state["rows"])
