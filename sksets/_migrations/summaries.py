"""The summaries of the values that fit saw, which drift is measured against."""

from typing import Any

import numpy as np


def upgrade_summary(old: dict[str, Any]) -> dict[str, Any]:
    """Models up to format 6 and exports up to format 3 kept nothing to tell a segment by.

    What is assumed lets most changes pass as one, so that only the plainest faults are refused.
    """
    summary = old if "values" in old else _with_bands(old)
    n_values = len(summary["values"]["small"])
    # Where a measure is positive, its 20%, 50% and 80% edges are its magnitudes.
    edges = summary["values"]["edges"]
    middle = edges[4:11:3] if len(edges) else np.zeros((3, n_values))
    assumed = {
        "population": np.full(2, np.inf),
        "magnitudes": np.where(middle[0] > 0, middle, np.nan),
        "uniform_shares": np.ones(n_values + len(summary["categories"])),
    }
    return assumed | summary


def _with_bands(old: dict[str, Any]) -> dict[str, Any]:
    """Models up to format 4, exports of format 1 and their transformers kept no quantiles.

    They kept the ranges, and the shares of what is small, missing, new or empty. Those become the
    upper ends of bands, so that the warnings about them stay.
    """

    def band(*shares: Any) -> dict[str, np.ndarray]:
        high = np.array(np.broadcast_arrays(*shares), float).reshape(len(shares), -1)
        return {"low": np.zeros_like(high), "high": high}

    def numbers(ranges: Any, far: Any, small: np.ndarray, missing: Any) -> dict[str, Any]:
        return {
            "ranges": np.array(ranges, float),
            "far": np.array(far, float),
            "edges": np.empty((0, small.shape[1])),
            "medians": np.full(small.shape[1], np.nan),
            "small": small[0],
            "band": band(2 / (old["n_sets"] + 1), small[1], missing),
        }

    small = np.array(old.get("small", np.zeros_like(old["far"])), float)
    of_values, of_categories = np.split(old["missing"], [small.shape[1]])
    unknown = np.full((2, 4), np.nan)
    extents = numbers(unknown, unknown, unknown, old.get("empty", 1))
    return {
        "n_groups": old["n_sets"],
        "values": numbers(old["ranges"], old["far"], small, of_values),
        "categories": [
            {"known": known, "of_words": not known, "band": band(novelty, missing)}
            for known, novelty, missing in zip(
                old["levels"], old["novelty"], of_categories, strict=True
            )
        ],
        "extents": extents,
        "latest_band": extents["band"],
        "latest_cutoff": None,
    }
