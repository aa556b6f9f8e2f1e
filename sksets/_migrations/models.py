"""Estimators and their models: one function per format, which gives the state of the next."""

from collections.abc import Callable

import numpy as np

from sksets._migrations.encodings import State, encoding_from_1, encoding_from_4, encoding_from_5
from sksets._migrations.geometry import geometry_from_8
from sksets._migrations.networks import network_from_5, paths_from_5
from sksets._migrations.predictors import predictors_from_6, predictors_from_7
from sksets._migrations.schemas import upgrade_schema
from sksets._migrations.sets import upgrade_reference, upgrade_set_array
from sksets._migrations.targets import targets_from_6

MODEL_VERSION = 9
EXPORT_VERSION = 6


def check_model_version(version: int) -> None:
    if version > MODEL_VERSION:
        raise ValueError(
            f"This model is stored in format {version}, which is newer than format "
            f"{MODEL_VERSION}, the latest that this sksets reads. Upgrade sksets."
        )


def upgrade_estimator(state: State) -> State:
    """Bring ``{"format", "attributes", "model"}`` to today's format."""
    check_model_version(state["format"])
    model, attributes = state["model"], state["attributes"]
    if model is not None and state["format"] < 6:
        for migration in _MIGRATIONS[state["format"] - 1 :]:
            model = migration(model)
        model, attributes = _with_task(model, attributes)
    if model is not None and state["format"] < 7:
        model = _from_6(model)
    if model is not None and state["format"] < 8:
        model = _from_7(model)
    if model is not None and state["format"] < 9:
        model = geometry_from_8(model)
    return {"format": MODEL_VERSION, "attributes": attributes, "model": model}


def upgrade_export(document: State, version: int) -> State:
    """Its graph stays as it is, so its encoding must give the same numbers in the same order."""
    if version < 2:
        document = document | {"encoding": encoding_from_4(document["encoding"])}
    if version < 3:
        document = document | {"encoding": encoding_from_5(document["encoding"])}
        document = _with_task(document, document["attributes"])[0]
    if version < 4:
        document = _from_6(document)
    if version < 5:
        document = _from_7(document)
    return geometry_from_8(document) if version < 6 else document


def _from_1(model: State) -> State:
    schema, spec, objective = upgrade_schema(model["schema"]), model["spec"], model["objective"]
    spec = spec | {
        "row_width": None,
        "n_timing": 0,
        "tables": [{"n_numbers": spec["n_numbers"], "n_levels": spec["n_levels"]}],
        "features": {"n_numbers": spec["n_set_numbers"], "n_levels": spec["n_set_levels"]},
        "constants": {"linear_sizes": 8.0, "paper_category_width": 16},
    }
    added = {"max_log_rate": np.array([30.0])} if objective["kind"] == "rates" else {}
    return model | {
        "path_weights": _path_weights_from_1(model["weights"]),
        "schema": schema,
        "spec": spec,
        "objective": objective | {"settings": objective["settings"] | added},
        "encoding": encoding_from_1(model["encoding"], schema["columns"]),
    }


def _path_weights_from_1(weights: State) -> dict[str, float]:
    """The shares were not stored, but the networks' weight is close to theirs."""
    weight = float(np.squeeze(weights["network_weight"]))
    if weights["kernel.linear"].any() or weights["kernel.coefficients"].any():
        return {"networks": min(weight, 1.0), "kernel": max(1 - weight, 0.0), "rare elements": 0.0}
    return {"networks": float(weight > 0), "kernel": 0.0, "rare elements": 0.0}


def _from_2(model: State) -> State:
    constants = model["spec"]["constants"] | {"unscaled_statistics": None, "shares_tables": False}
    spec = model["spec"] | {"constants": constants}
    encoding = model["encoding"] | {"size_range": None}
    return model | {"spec": spec, "encoding": encoding, "size_range": None, "noise": None}


def _from_3(model: State) -> State:
    return model | {"schema": model["schema"] | {"summaries": {}}, "reference": None}


def _from_4(model: State) -> State:
    has_narrow_rows = model["spec"]["row_width"] is not None
    spec = model["spec"] | {
        "n_network_statistics": 0 if has_narrow_rows else model["spec"]["n_statistics"],
        "n_items": 0,
        "per_element": False,
        "n_coordinates": 0,
        "distance_knots": [],
        "column_dropout": 0.2 if has_narrow_rows else 0.0,
    }
    return model | {
        "spec": spec,
        "encoding": encoding_from_4(model["encoding"]),
        "path_weights": model["path_weights"] | {"items": 0.0},
    }


def _from_5(model: State) -> State:
    paths, shift = paths_from_5(model["weights"], model["spec"])
    spec, weights = network_from_5(model["spec"], model["weights"])
    return model | {
        "schema": upgrade_schema(model["schema"]),
        "encoding": encoding_from_5(model["encoding"], spec["n_statistics"]),
        "spec": spec,
        "weights": weights | {"shift": shift},
        "paths": paths,
        "reference": model["reference"] and upgrade_reference(model["reference"]),
    }


_MIGRATIONS: list[Callable[[State], State]] = [_from_1, _from_2, _from_3, _from_4, _from_5]


def _from_6(model: State) -> State:
    """Of a model, or of an export's document."""
    model = model | {"schema": upgrade_schema(model["schema"])}
    return predictors_from_6(targets_from_6(model))


def _from_7(model: State) -> State:
    """Of a model, or of an export's document. All the tables had one key, and one window."""
    if reference := model.get("reference"):
        model = model | {"reference": reference | {"sets": upgrade_set_array(reference["sets"])}}
    if "tally" in model and any(table["timing"] for table in model["encoding"]["tables"]):
        model = model | {"tally": None}  # histories had other hashes, so it would match no set
    return predictors_from_7(model | {"schema": upgrade_schema(model["schema"])})


def _with_task(model: State, attributes: State) -> tuple[State, State]:
    """Up to format 5, what a model knew of its target lay among the estimator's attributes."""
    left = dict(attributes)
    if "target_type_" in left:
        kind, classes, width = map(left.pop, ("target_type_", "_classes", "_target_width"))
        inner = {
            "classes": {"classes": classes, "label_dtype": "int64" if width > 1 else None},
            "values": {"shape": [width], "loss": "squared_error", "is_non_negative": [False]},
        }
        task = {
            "kind": "embedding",
            "trained_on": {"kind": kind} | inner[kind] if kind in inner else None,
            "signature": left.pop(
                "_signature", {"n_waves": 256, "band": [0.5, 4.0], "n_set_waves": 8}
            ),
        }
    elif "classes_" in left:
        classes, label_dtype = map(left.pop, ("classes_", "_label_dtype"))
        task = {"kind": "classes", "classes": classes, "label_dtype": label_dtype}
    elif "_baseline" in left:
        baseline, last_followed = map(left.pop, ("_baseline", "_last_followed"))
        task = {"kind": "survival", "baseline": baseline, "last_followed": last_followed}
    else:
        shape, loss = map(left.pop, ("_target_shape", "_fitted_loss"))
        bounds = left.pop("_is_non_negative", None) or [loss == "poisson"]
        task = {"kind": "values", "shape": shape, "loss": loss, "is_non_negative": bounds}
    return model | {"task": task}, left
