"""How the learning rate changes over a fit, for the networks and for paths that take steps."""

_WARM_UP = 0.1  # of the steps


def schedule(progress: float) -> float:
    """The share of the peak learning rate: a straight rise, then a straight fall to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
