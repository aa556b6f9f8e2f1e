"""The weights of format 5 and before, as those of today's networks and paths."""

import re
from itertools import accumulate
from typing import Any

import numpy as np

from sksets._migrations.encodings import State

_OF_PATHS = ("kernel", "fold_kernel", "linear", "rare", "items")
_MANHATTAN, _EUCLIDEAN, _SQUARED_EUCLIDEAN = range(3)


def paths_from_5(weights: State, spec: State) -> tuple[State, np.ndarray]:
    """The paths that play a part, and the blend's shift.

    Every path was stored, with empty arrays if it was idle, and three had formulas of their own.
    """
    plain, by_folds, linear, rare, items = (_under(weights, f"{name}.") for name in _OF_PATHS)
    n_statistics, n_outputs = spec["n_statistics"], spec["n_outputs"]
    # The shift was the offset of the plain kernel, which never counted as idle.
    others = [own["offset"] for own in (by_folds, linear) if len(own.get("offset", ()))]
    shift = sum(others, plain["offset"])
    nothing = {
        "offset": np.zeros(n_outputs),
        "linear": np.zeros((n_statistics, n_outputs)),
        "anchors": np.zeros((0, n_statistics), np.float32),
        "metrics": np.zeros(0, np.int64),
        "relevance": np.zeros((0, n_statistics)),
        "widths": np.zeros(0),
        "coefficients": np.zeros((0, 0, n_outputs)),
    }
    paths = {}
    if len(linear.get("slopes", ())):
        paths["linear"] = nothing | {"linear": linear["slopes"]}
    if len(by_folds.get("widths", ())):
        metrics = np.full(len(by_folds["widths"]), _EUCLIDEAN)
        paths["kernel"] = nothing | by_folds | {"offset": nothing["offset"], "metrics": metrics}
    elif plain["linear"].any() or plain["coefficients"].any():
        relevance = np.ones((3, n_statistics))
        relevance[2] = np.bincount(plain["focus_columns"], plain["focus_weights"], n_statistics)
        is_used = plain["coefficients"].any((1, 2))
        paths["kernel"] = nothing | {
            "linear": plain["linear"],
            "anchors": plain["anchors"],
            "metrics": np.array([_MANHATTAN, _SQUARED_EUCLIDEAN, _MANHATTAN])[is_used],
            "relevance": relevance[is_used],
            "widths": plain["widths"][is_used],
            "coefficients": plain["coefficients"][is_used],
        }
    unchanged = {"rare": rare, "item_counts": items}
    return paths | {
        name: own for name, own in unchanged.items() if len(own.get("weight", ()))
    }, shift


def network_from_5(old: State, weights: State) -> tuple[State, State]:
    """The spec and the weights. The layout of the embeddings followed from constants."""
    constants, width = old["constants"], old["row_width"] or old["dim_hidden"]
    weights = {name: own for name, own in weights.items() if name.split(".")[0] not in _OF_PATHS}
    is_paper = old["architecture"] == "paper"
    category_width = constants["paper_category_width"] if is_paper else 2 * width
    unscaled = constants["unscaled_statistics"] or np.inf

    def inputs(shape: State, n_time_columns: int, dim: int) -> State:
        embeddings = _embeddings(shape["n_levels"], dim, old)
        return shape | {"n_time_columns": n_time_columns, "embeddings": embeddings}

    has_narrow_rows = old["row_width"] is not None and not is_paper
    dim = width if has_narrow_rows else category_width  # such a network had shifts and no scales
    spec = old | {
        "tables": [inputs(shape, old["n_timing"], dim) for shape in old["tables"]],
        "features": inputs(old["features"], 0, dim),
        "category_width": category_width,
        "head_width": old["dim_hidden"],
        "head_features": None,
        "linear_sizes": constants["linear_sizes"],
        "statistics_scale": min(1, unscaled / max(old["n_network_statistics"], 1)) ** 0.5,
    }
    if has_narrow_rows:
        spec |= {
            "dim_hidden": width,
            "head_features": inputs(old["features"], 0, old["dim_hidden"]),
        }
        weights = _from_narrow_rows(weights, spec)
    return spec, weights


def _embeddings(n_levels: list[int], dim: int, spec: State) -> list[list[Any]]:
    """The columns of each table, and its stored width."""
    is_paper, limit = spec["architecture"] == "paper", 2**20
    members = 1 if is_paper else spec["n_estimators"]
    groups = [[column] for column in range(len(n_levels))]
    if spec["constants"]["shares_tables"] and not is_paper:
        ordered = sorted(range(len(n_levels)), key=n_levels.__getitem__)
        totals = accumulate(n_levels[column] * members * dim for column in ordered)
        n_wide = sum(total <= limit for total in totals)
        groups = [sorted(group) for group in (ordered[:n_wide], ordered[n_wide:]) if group]
    affordable = (limit // (members * sum(n_levels[j] for j in group)) for group in groups)
    return [[group, min(dim, max(8, n))] for group, n in zip(groups, affordable, strict=True)]


def _from_narrow_rows(old: State, spec: State) -> State:
    """The network of histories in formats 2 to 4. It is today's with many weights at zero.

    Its categories and features only shifted a row, and by other factors. Its head read only the
    seeds and the tables' means, and the features once more. This updates the spec's embeddings.
    """
    dim, members = spec["dim_hidden"], spec["n_estimators"]
    new = {
        re.sub(r"^network\.context\.", "network.head_", name): own
        for name, own in old.items()
        if not name.startswith(("network.tables.", "network.shift."))
    }

    def as_shifts(source: str, target: str, factor: float, shape: State | None = None) -> None:
        """Move a layer's weights, with a scale of zero before each shift."""
        layer = _under(old, f"network.{source}.")
        for name, own in layer.items():
            is_widened = name.endswith("table") and name.replace("table", "widen.bias") in layer
            if not is_widened:
                own = np.concatenate([0 * own, np.float32(factor) * own], -1)
            new[f"network.{target}.{name}"] = own
        for table in shape["embeddings"] if shape else ():
            table[1] = 2 * dim if table[1] == dim else table[1]

    features = spec["features"]
    n_columns, has_numbers = len(features["n_levels"]), features["n_numbers"] > 0
    root = (n_columns + has_numbers) ** 0.5  # today's network divides the set's terms by this
    as_shifts("shift.categories", "set_categories", root / max(4 * n_columns, 1) ** 0.5, features)
    if has_numbers:
        as_shifts("shift.numbers", "set_numbers", root)
    layers, shift = (
        ("numbers", "categories"),
        0 if has_numbers else old["network.shift.numbers.bias"],
    )
    for j, table in enumerate(spec["tables"]):
        numbers, categories = (f"other_{own}.{j - 1}" if j else own for own in layers)
        as_shifts(f"tables.{j}.categories", categories, 0.5, table)
        own = _under(old, f"network.tables.{j}.numbers.")
        new[f"network.{numbers}.weight"] = own["weight"]
        new[f"network.{numbers}.bias"] = own["bias"] + shift

    seeds, means = np.split(old["network.mix.weight"], [spec["num_seeds"] * dim], 1)
    unread = np.zeros((members, 2 * dim + 1, spec["head_width"]), np.float32)
    new["network.mix.weight"] = np.concatenate([seeds, unread[:, :dim], means, unread], 1)
    new["network.statistics.weight"], new["network.statistics.bias"] = unread[:, :0], unread[:, :1]
    return new


def _under(weights: State, prefix: str) -> State:
    return {n.removeprefix(prefix): own for n, own in weights.items() if n.startswith(prefix)}
