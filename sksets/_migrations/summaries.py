"""The summaries of the values that fit saw, which drift is measured against."""

from typing import Any

import numpy as np


def upgrade_summary(old: dict[str, Any]) -> dict[str, Any]:
    """Models up to format 4, exports of format 1 and their transformers kept no quantiles.

    They kept the ranges, and the shares of what is small, missing, new or empty. Those become the
    upper ends of bands, so that the warnings about them stay.
    """
    if "values" in old:
        return old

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
