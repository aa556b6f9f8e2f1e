"""What a model knows of its target and of its training, from format 6 to 7."""

import numpy as np

from sksets._migrations.encodings import State


def targets_from_6(model: State) -> State:
    """Of a model, or of an export's document."""
    model = model | {"noise": model["noise"] and model["noise"] | {"has_trend": False}}
    if model["task"]["kind"] == "survival":
        model["task"] = model["task"] | {"ends_at_zero": False}
    objective = model.get("objective")  # which an export has in its graph
    if objective and objective["kind"] == "hazards":
        settings = objective["settings"] | {"interval_shares": np.full(16, 1 / 16)}
        model["objective"] = objective | {"settings": settings}
    return model | {"fixed_params": {}, "tally": None}
