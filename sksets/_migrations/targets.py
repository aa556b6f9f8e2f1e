"""What a model knows of its target and of its training, from format 6 to 7."""

from sksets._migrations.encodings import State


def targets_from_6(model: State) -> State:
    """Of a model, or of an export's document."""
    return model
