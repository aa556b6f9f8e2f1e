"""The versioned state that a SetArray is pickled as: builtins and numpy arrays."""

from typing import Any

import numpy as np

from sksets._data._field import Field
from sksets._data._folder import load_folder
from sksets._data._labels import decode_index, encode_index
from sksets._data._store import Store

STATE_VERSION = 1
_FIELD_KEYS = ("name", "kind", "slot", "set_level", "source", "levels", "zone", "keys", "key_codes")


def to_state(store: Store) -> dict[str, Any]:
    """Describe the sets in view: by value if they are in memory, by path if they are mapped."""
    mapping = store.mapping
    if mapping is None:
        store = store.compact()
    mapped = {id(block): number for number, block in enumerate(mapping.blocks if mapping else ())}
    blocks = {id(field.block): field.block for field in store.fields}
    numbers = {key: number for number, key in enumerate(blocks)}
    state = {
        "version": STATE_VERSION,
        "named": store.named,
        "flat": store.flat,
        "lineage": list(store.lineage),
        # A mapped block is given by its number in the folder.
        "blocks": [mapped.get(key, block) for key, block in blocks.items()],
        "columns": [
            {key: getattr(field, key) for key in _FIELD_KEYS} | {"block": numbers[id(field.block)]}
            for field in store.fields
        ],
    }
    if mapping is not None:
        # The count keeps sets that are appended later out of the view.
        where = {"path": mapping.path, "token": mapping.token, "n_sets": len(store.offsets) - 1}
        return state | {"folder": where, "rows": store.rows}
    labels = {"ids": encode_index(store.ids), "origin": encode_index(store.origin)}
    return state | labels | {"folder": None, "offsets": store.offsets}


def from_state(state: dict[str, Any]) -> Store:
    if state.get("version") != STATE_VERSION:
        raise ValueError(
            f"This SetArray was pickled in format {state.get('version')}, and this release reads "
            f"format {STATE_VERSION}. Upgrade sksets."
        )
    where = state["folder"]
    if where is None:
        ids, origin = decode_index(state["ids"]), decode_index(state["origin"])
        base, rows = Store((), np.asarray(state["offsets"]), ids=ids, origin=origin), None
    else:
        base, rows = load_folder(where["path"]), state["rows"]
        if base.mapping is None or base.mapping.token != where["token"]:
            raise ValueError(
                f"The sets in {where['path']!r} were replaced after this SetArray was loaded. "
                "Open them again with SetArray.load."
            )
        if rows is None and len(base) != where["n_sets"]:
            rows = np.arange(where["n_sets"])
    mapped = base.mapping.blocks if base.mapping else ()
    blocks = [mapped[b] if isinstance(b, int) else np.asarray(b) for b in state["blocks"]]
    return Store(
        tuple(Field(**column | {"block": blocks[column["block"]]}) for column in state["columns"]),
        base.offsets,
        named=state["named"],
        flat=state["flat"],
        ids=base.ids,
        origin=base.origin,
        mapping=base.mapping,
        rows=rows,
        lineage=tuple(state["lineage"]),
    )
