"""Stored sets: a folder's manifest, a pickled SetArray, and the reference sets of a model."""

from typing import Any

import numpy as np


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Only the manifest differs between the formats of a folder, and none of its other files."""
    # Formats 1 and 2 had no checksums of the elements.
    manifest = {"checksums": {}} | manifest
    if "tables" not in manifest:
        manifest = _manifest_from_1(manifest)
    if "linked" not in manifest:  # up to format 3, all the tables had one key
        manifest |= {
            "linked": None,
            "shares_rows": manifest.pop("has_cutoffs"),
            "window": window_by_table(manifest),
        }
    return manifest


def _manifest_from_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one table of elements, with no times."""
    table = {
        "name": "elements",
        "n_rows": manifest.pop("n_elements"),
        "origin": manifest.pop("origin"),
        "sizes_crc32": manifest.pop("sizes_crc32"),
        "starts_crc32": 0,
    }
    return manifest | {
        "tables": [table],
        "columns": with_table_names(manifest["columns"]),
        "blocks": with_table_names(manifest["blocks"]),
        "n_shown": len(manifest["columns"]),
        "times": {},
        "has_cutoffs": False,
        "window": None,
    }


def upgrade_set_array(state: dict[str, Any]) -> dict[str, Any]:
    if state.get("version") == 1:
        state = _set_array_from_1(state)
    if state.get("version") == 2:  # in which all the tables had one key
        state = state | {"version": 3, "linked": None, "window": window_by_table(state)}
    return state


def _set_array_from_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one table of elements, with no times, whose sets followed each other."""
    table: Any = "elements"  # the name is enough where a folder holds the rest
    if state["folder"] is None:
        table = {
            "name": "elements",
            "labels": state["origin"],
            "n_rows": int(state["offsets"][-1]),
            "starts": state["offsets"][:-1],
            "stops": state["offsets"][1:],
        }
    return state | {
        "version": 2,
        "tables": [table],
        "columns": with_table_names(state["columns"]),
        "n_shown": len(state["columns"]),
        "times": {},
        "cutoffs": None,
        "window": None,
        "groups": None,
    }


def upgrade_reference(state: dict[str, Any]) -> dict[str, Any]:
    """At first the sets stood for equal shares of training, and nothing else of it was kept."""
    n_sets = state["sizes"].shape[1]
    assumed = {
        "weights": np.full(n_sets, 1 / n_sets),
        "typical_sizes": np.median(state["sizes"], axis=1),
        "typical": {},
    }
    return assumed | state


def window_by_table(state: dict[str, Any]) -> dict[str, float] | None:
    """One window was once stored for all the tables that had a time."""
    window = state["window"]
    return dict.fromkeys(state["times"], window) if isinstance(window, int | float) else window


def with_table_names(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Format 1 flagged the set-level columns and blocks. Their table now has an empty name."""
    named = [dict(entry) for entry in entries]
    for entry in named:
        if "set_level" in entry:
            entry["table"] = "" if entry.pop("set_level") else "elements"
    return named
