"""The encoding and the paths, from format 6 on."""

import numpy as np

from sksets._migrations.encodings import State


def predictors_from_6(model: State) -> State:
    """Of a model, or of an export's document."""
    old = model["encoding"]
    # A model that limited its sizes had found that they do not matter, unless it saw only one.
    limits = old["size_range"]
    is_judged = limits is not None and (limits[0] < limits[1]).any()
    encoding = old | {
        "tables": [_with_cut_text(table) for table in old["tables"]],
        "features": _with_cut_text(old["features"]),
        "is_sum": np.zeros((len(old["tables"]), 1), bool) if is_judged else None,
    }
    return model | {"encoding": encoding}


def predictors_from_7(model: State) -> State:
    """Of a model, or of an export's document. Items counted all rows, and kernels had no ramps."""
    items = [column | {"n_latest": None} for column in model["encoding"]["items"]]
    paths = {name: _with_no_ramps(path) for name, path in model.get("paths", {}).items()}
    return model | {"encoding": model["encoding"] | {"items": items}, "paths": paths}


def _with_no_ramps(path: State) -> State:
    if "anchors" not in path:
        return path
    ramps = {"ramp_columns": np.zeros(0, np.int64), "ramp_ends": np.zeros((2, 0))}
    return path | ramps | {"ramp_slopes": path["linear"][:0]}


def _with_cut_text(table: State) -> State:
    """Only the first 2,000 characters of a text were read."""
    if "text" not in table["kinds"]:
        return table
    columns = [column | {"max_length": 2000} for column in table["kinds"]["text"]["columns"]]
    return table | {"kinds": table["kinds"] | {"text": {"columns": columns}}}
