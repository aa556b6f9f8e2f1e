"""The encoding, the paths and the reference sets, from format 6 to 7."""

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


def _with_cut_text(table: State) -> State:
    """Only the first 2,000 characters of a text were read."""
    if "text" not in table["kinds"]:
        return table
    columns = [column | {"max_length": 2000} for column in table["kinds"]["text"]["columns"]]
    return table | {"kinds": table["kinds"] | {"text": {"columns": columns}}}
