"""Up to format 8, only a model of elements had coordinates, as a part of its context."""

import numpy as np

from sksets._migrations.encodings import State


def geometry_from_8(model: State) -> State:
    """Of a model, or of an export's document."""
    encoding, n_shape_columns = model["encoding"] | {"geometry": None}, 0
    context = encoding["per_element"]
    if context and context["geometry"]:
        in_the_set, of_shells = _split_scaler(context)
        encoding["per_element"] = context | {"scaler": in_the_set}
        encoding["geometry"] = _geometry(context, model["schema"]) | {"scaler": of_shells}
        n_shape_columns = len(of_shells["kept"])
    model = model | {"encoding": encoding}
    if "spec" in model:
        widths = {"n_plain_numbers": 0, "n_shape_columns": n_shape_columns, "n_surroundings": 0}
        model["spec"] = model["spec"] | widths
    if fixed := model.get("fixed_params"):  # so that later training cannot quietly ignore them
        model["fixed_params"] = {"coordinates": "None", "rotation_invariant": "False"} | fixed
    return model


def _split_scaler(context: State) -> tuple[State, State]:
    """One scaler served how an element stands in its set, and then its shells."""
    scaler, n_compared = context["scaler"], len(context["compared"])
    n_in_the_set = 4 + n_compared * (4 if n_compared <= context["max_ranked"] else 1)
    is_first = scaler["kept"] < n_in_the_set
    first, second = (
        scaler | {name: scaler[name][own] for name in ("kept", "center", "scale", "gain")}
        for own in (is_first, ~is_first)
    )
    return first, second | {"kept": second["kept"] - n_in_the_set}


def _geometry(context: State, schema: State) -> State:
    """Position always counted, no point was a stray, and there were no surroundings."""
    old, n_traits = context["geometry"], context["n_traits"]
    fields = [column for column in schema["columns"] if column["table"]]
    is_coordinate = [
        j in old["columns"]
        for j, column in enumerate(fields)
        if column["kind"] in ("number", "duration", "vector")
        for _ in range(schema["widths"].get(column["name"], 1))
    ]
    others = [
        own for own, skips in zip(context["compared"], is_coordinate, strict=False) if not skips
    ]
    n_flags = np.cumsum([0, *context["counted_levels"][0]]).clip(max=n_traits)
    frame = {
        "columns": old["columns"],
        "unit": old["unit"],
        "is_invariant": False,
        "keeps_position": [True] * len(old["columns"]),
        # It is not known, and this refuses nothing.
        "spacing": {"repeated_share": 1.0, "gaps": [0.0, np.inf], "sizes": [0, 0]},
        "n_rounds": 0,
        "half_pull": 1.0,
        "stray_radii": np.inf,
        "far": 1e6,
    }
    return old | {
        "frame": frame,
        "trait_numbers": others[:n_traits],
        "trait_levels": np.diff(n_flags).tolist(),
        "surroundings": None,
        "count_weight": 0.0,
        "numbers_weight": 0.0,
    }
