"""The encoding, the paths and the reference sets, from format 6 to 7."""

from sksets._migrations.encodings import State


def predictors_from_6(model: State) -> State:
    """Of a model, or of an export's document."""
    return model
