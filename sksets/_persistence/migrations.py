"""One function per format version, which turns an estimator's state into that of the next.

The numbers here are those that the older format left implicit. They are history: never replace
them by the constants that new fits use.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sksets._data import FEATURES
from sksets._encoding import upgrade_encoding_4
from sksets._migrations import upgrade_schema

State = dict[str, Any]


def _from_1(state: State) -> State:
    model, attributes = state["model"], state["attributes"]
    if model is None:
        return state
    if "target_type_" in attributes:
        signature = {"n_waves": 256, "band": [0.5, 4.0], "n_set_waves": 8}
        attributes = attributes | {"_signature": signature}
    schema, spec, objective = upgrade_schema(model["schema"]), model["spec"], model["objective"]
    spec = spec | {
        "row_width": None,
        "n_timing": 0,
        "tables": [{"n_numbers": spec["n_numbers"], "n_levels": spec["n_levels"]}],
        "features": {"n_numbers": spec["n_set_numbers"], "n_levels": spec["n_set_levels"]},
        "constants": {
            "linear_sizes": 8.0,
            "max_table_entries": 2**20,
            "min_table_width": 8,
            "paper_category_width": 16,
        },
    }
    if objective["kind"] == "rates":
        objective = objective | {
            "settings": objective["settings"] | {"max_log_rate": np.array([30.0])}
        }
    encoding = _encoding_from_1(model["encoding"], schema["columns"])
    changed = {
        "path_weights": _path_weights_from_1(model["weights"]),
        "schema": schema,
        "spec": spec,
        "objective": objective,
        "encoding": encoding,
    }
    return state | {"attributes": attributes, "model": model | changed}


def _path_weights_from_1(weights: State) -> dict[str, float]:
    """The shares were not stored, but the networks' weight is close to theirs."""
    weight = float(np.squeeze(weights["network_weight"]))
    if weights["kernel.linear"].any() or weights["kernel.coefficients"].any():
        return {"networks": min(weight, 1.0), "kernel": max(1 - weight, 0.0), "rare elements": 0.0}
    return {"networks": float(weight > 0), "kernel": 0.0, "rare elements": 0.0}


def _encoding_from_1(old: State, columns: list[State]) -> State:
    tails = [4.0, 1e6]

    def count(of_elements: bool, *kinds: str) -> int:
        return sum(c["kind"] in kinds and (c["table"] != FEATURES) == of_elements for c in columns)

    def table(of_elements: bool, prefix: str) -> State:
        n_dates, n_set_dates = count(of_elements, "datetime"), count(False, "datetime")
        kinds: dict[str, State] = {
            "number": {"n_columns": count(of_elements, "number", "duration")},
            "datetime": {
                "n_columns": n_dates,
                "periods": [86_400.0, 7 * 86_400.0, 365.2425 * 86_400.0],
                "within_set": of_elements,
                "n_set_dates": n_set_dates if of_elements and n_dates * n_set_dates <= 16 else 0,
            },
            "category": {
                "levels": [vocabulary["levels"] for vocabulary in old[f"{prefix}vocabularies"]],
                "within_set": of_elements,
            },
        }
        return {
            "kinds": {k: v for k, v in kinds.items() if v.get("n_columns") or v.get("levels")},
            "scaler": old[f"{prefix}scaler"] | {"tails": tails},
            "level_scales": old["level_scales"] if of_elements else [],
            "counts_rows": of_elements and old["counts_rows"],
            "has_null": of_elements,
        }

    statistics = summaries = old["summaries"]
    if summaries is not None:
        n_levels = summaries["n_levels"] + summaries["n_set_levels"]
        statistics = {key: summaries[key] for key in ("kept", "center", "scale")} | {
            "counted_levels": [min(n, 2048 // len(n_levels)) for n in n_levels],
            "profiles": [
                profile | {"n_levels": min(n_levels[profile["category"]], 128)}
                for profile in summaries["profiles"]
            ],
            "tilt": 3.0,
            "min_variance": 1e-11,
            "tails": tails,
        }
    return {
        "kind": "sets",
        "tables": [table(True, "")],
        "features": table(False, "set_"),
        "statistics": [statistics] if statistics else [],
    }


def _from_2(state: State) -> State:
    model = state["model"]
    if model is None:
        return state
    constants = model["spec"]["constants"] | {
        "unscaled_statistics": None,
        "shares_tables": False,
        "manhattan_by_minimum": False,
    }
    spec = model["spec"] | {"constants": constants}
    unknown = {"size_range": None}
    encoding = model["encoding"] | (unknown if model["encoding"]["kind"] == "sets" else {})
    return state | {"model": model | unknown | {"spec": spec, "encoding": encoding, "noise": None}}


def _from_3(state: State) -> State:
    model = state["model"]
    if model is None:
        return state
    schema = model["schema"] | {"summaries": {}}
    return state | {"model": model | {"schema": schema, "reference": None}}


def _from_4(state: State) -> State:
    model = state["model"]
    if model is None:
        return state
    spec = model["spec"] | {
        "n_network_statistics": model["spec"]["n_statistics"],
        "n_items": 0,
        "per_element": False,
        "n_coordinates": 0,
        "distance_knots": [],
        "column_dropout": 0.0 if model["spec"]["row_width"] is None else 0.2,
    }
    changed = {
        "spec": spec,
        "encoding": upgrade_encoding_4(model["encoding"]),
        "path_weights": model["path_weights"] | {"items": 0.0},
    }
    return state | {"model": model | changed}


_MIGRATIONS: list[Callable[[State], State]] = [_from_1, _from_2, _from_3, _from_4]
FORMAT_VERSION = len(_MIGRATIONS) + 1


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model is stored in format {version}, which is newer than format "
            f"{FORMAT_VERSION}, the latest that this sksets reads. Upgrade sksets."
        )


def migrate(state: State) -> State:
    """Bring ``{"format", "attributes", "model"}`` to the current format."""
    check_version(state["format"])
    for migration in _MIGRATIONS[state["format"] - 1 :]:
        state = migration(state)
    return state | {"format": FORMAT_VERSION}
