"""Harrell's concordance, in time that grows little faster than the number of sets."""

import warnings

import numpy as np

_TIE = 1e-8  # risks this close count as equal


def concordance(outcomes: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> float:
    """Of the pairs in which one set is known to fail first, the share where its risk is the higher.

    A set that is censored at the time of an event has outlived it. Equal risks count half.
    """
    is_event, durations = outcomes[:, 0] > 0, outcomes[:, 1]
    places = 2 * np.unique(durations, return_inverse=True)[1] + ~is_event
    ordered = np.sort(risks)
    ranks = ordered.searchsorted(risks)
    lower, higher = ordered.searchsorted(risks - _TIE), ordered.searchsorted(risks + _TIE, "right")
    concordant = comparable = 0.0
    # Each pair is counted at the highest bit in which its two places differ.
    for bit in range(int(places.max()).bit_length()):
        is_later, blocks = (places >> bit) % 2 == 1, (places >> (bit + 1)) * (len(risks) + 1)
        keys = (blocks + ranks)[is_later]
        order = keys.argsort()
        totals = np.append(0, weights[is_later][order].cumsum())
        first = is_event & ~is_later
        none, under, up_to, every = (
            weights[first] @ totals[keys[order].searchsorted((blocks + bound)[first])]
            for bound in (0, lower, higher, len(risks))
        )
        concordant += (under + up_to) / 2 - none
        comparable += every - none
    if not comparable:
        warnings.warn(
            "No set is known to outlive another's event, so the concordance is undefined. Score "
            "more sets, with some events among them.",
            stacklevel=3,
        )
        return np.nan
    return float(concordant / comparable)
