"""Encodings. Up to format 5 there were three kinds, each with statistics of its own.

Each kind becomes the list of today's operations that gives the same numbers in the same order.
"""

from typing import Any

import numpy as np

State = dict[str, Any]

_EVERY_ROW = ["event", 1.0, 0]


def encoding_from_1(old: State, columns: list[State]) -> State:
    tails = [4.0, 1e6]

    def count(of_elements: bool, *kinds: str) -> int:
        return sum(c["kind"] in kinds and (c["table"] != "") == of_elements for c in columns)

    def table(of_elements: bool, prefix: str) -> State:
        n_dates, n_set_dates = count(of_elements, "datetime"), count(False, "datetime")
        kinds: dict[str, State] = {
            "number": {"n_columns": count(of_elements, "number", "duration")},
            "datetime": {
                "n_columns": n_dates,
                "periods": [86_400.0, 7 * 86_400.0, 365.2425 * 86_400.0],
                "within_set": of_elements,
                "n_set_dates": n_set_dates if of_elements and n_dates * n_set_dates <= 16 else 0,
            },
            "category": {
                "levels": [vocabulary["levels"] for vocabulary in old[f"{prefix}vocabularies"]],
                "within_set": of_elements,
            },
        }
        return {
            "kinds": {k: v for k, v in kinds.items() if v.get("n_columns") or v.get("levels")},
            "scaler": old[f"{prefix}scaler"] | {"tails": tails},
            "level_scales": old["level_scales"] if of_elements else [],
            "counts_rows": of_elements and old["counts_rows"],
            "has_null": of_elements,
        }

    statistics = summaries = old["summaries"]
    if summaries is not None:
        n_levels = summaries["n_levels"] + summaries["n_set_levels"]
        statistics = {key: summaries[key] for key in ("kept", "center", "scale")} | {
            "counted_levels": [min(n, 2048 // len(n_levels)) for n in n_levels],
            "profiles": [
                profile | {"n_levels": min(n_levels[profile["category"]], 128)}
                for profile in summaries["profiles"]
            ],
            "tilt": 3.0,
            "min_variance": 1e-11,
            "tails": tails,
        }
    return {
        "kind": "sets",
        "tables": [table(True, "")],
        "features": table(False, "set_"),
        "statistics": [statistics] if statistics else [],
    }


def encoding_from_4(old: State) -> State:
    """Also that of exports of format 1. It read no items."""
    if old["kind"] == "sets":
        return old | {"items": []}
    return old | {
        "items": [],
        "n_read": old["n_latest"],
        "latest_only": True,
        "matches": [],
        "followed": [],
        "statistics": [own | {"projections": []} for own in old["statistics"]],
        "context_is_ranks": not old["networks_alone"],
        "n_network_statistics": 0,
        "n_candidate_statistics": 0,
    }


def encoding_from_5(old: State, n_statistics: int = 0) -> State:
    """Also that of exports of format 2. Only a model of elements needs `n_statistics` given."""
    if old["kind"] == "elements":
        geometry = old["geometry"] and old["geometry"] | {"tile_size": old["tile_size"]}
        changed = {"geometry": geometry, "scaler": _scaler(old), "n_statistics": n_statistics}
        return encoding_from_5(old["columns"]) | {
            "per_element": old | changed,
            "n_statistics": n_statistics,
        }
    common = {
        "tables": [_table(table) for table in old["tables"]],
        "features": _table(old["features"]),
        "items": old["items"],
        "n_candidate_statistics": 0,
        "n_context": None,
        "context_is_ranks": False,
        "size_range": None,
        "per_element": None,
    }
    return common | (_of_sets(old) if old["kind"] == "sets" else _of_histories(old))


def _table(old: State, **added: Any) -> State:
    kinds = old["kinds"] | ({"repeats": {"n_columns": 1}} if old["counts_rows"] else {})
    return old | {"kinds": kinds, "projections": [], "matches": [], "timing": None} | added


def _scaler(old: State) -> State:
    return old | {"gain": np.ones(len(old["kept"])), "knots": None, "ranks": None}


def _aggregate(
    table: int,
    values: str,
    reduction: str,
    weighting: list[Any] | None = None,
    by: list[int] | None = None,
    column: int | None = None,
) -> State:
    arguments = {"table": table, "values": values, "reduction": reduction}
    return {"kind": "aggregate", **arguments, "weighting": weighting, "by": by, "column": column}


def _of_sets(old: State) -> State:
    """Each table had its own scaler, and the first table's statistics covered the features too."""
    features, statistics, n_before = len(old["tables"]), [], 0
    scaler = {"kept": np.zeros(0, np.int64), "center": np.zeros(0), "scale": np.zeros(0)}
    for j, (own, table) in enumerate(zip(old["statistics"], old["tables"], strict=False)):
        # Each operation, with the number of statistics that it gives.
        found = [(_aggregate(j, "real", reduction), 1) for reduction in ("sum", "log of sum")]
        if j == 0:
            found.append((_aggregate(features, "scaled", "max"), _width(old["features"])))
        found += [
            (_aggregate(j, "scaled", reduction), _width(table))
            for reduction in ("mean", "sum", "spread", "min", "max")
        ]
        n_own = len(table["kinds"].get("category", {"levels": []})["levels"])
        for k, count in enumerate(np.maximum(own["counted_levels"], 1).tolist()):
            owner, category = (j, k) if k < n_own else (features, k - n_own)
            found.append((_aggregate(owner, "ones", "sum", by=[category, 0, count]), count))
        for profile in own["profiles"]:
            found += [(each, profile["n_levels"]) for each in _profile(j, profile, own["tilt"])]

        statistics += [operation for operation, _ in found]
        moved = own | {"kept": own["kept"] + n_before}
        scaler = {name: np.append(values, moved[name]) for name, values in scaler.items()}
        n_before += sum(width for _, width in found)
    return {
        "statistics": statistics,
        "scaler": _scaler(scaler | {"tails": [4.0, 1e6]}),
        "n_statistics": len(scaler["kept"]),
        "n_network_statistics": len(scaler["kept"]),
        "size_range": old["size_range"],
    }


def _profile(table: int, profile: State, tilt: float) -> list[State]:
    by, column = [profile["category"], 0, profile["n_levels"]], profile["number"]
    ends = [["tilt", rate, axis] for axis in profile["axes"] for rate in (tilt, -tilt)]
    return [
        _aggregate(table, "ones", "max", by=by),
        *(_aggregate(table, "scaled", own, None, by, column) for own in ("max", "depth", "mean")),
        *(_aggregate(table, "scaled", "mean", end, by, column) for end in ends),
    ]


def _width(table: State) -> int:
    """Of the encoded numbers of a table with no time."""
    scaler, kinds = table["scaler"], table["kinds"]
    n_scaled = len(scaler["center"]) + len(scaler["ranked"]) + scaler["flags"].max(initial=-1) + 1
    categories = kinds.get("category", {"levels": [], "within_set": False})
    texts = kinds.get("text", {"columns": []})["columns"]
    n_ready = len(categories["levels"]) * categories["within_set"]
    n_ready += sum(text["topics"].shape[1] + len(text["keywords"]) for text in texts)
    n_others = len(table["level_scales"]) + table["counts_rows"] + table["has_null"]
    return int(n_scaled + n_ready + n_others)


def _of_histories(old: State) -> State:
    features, by_table = len(old["tables"]), old["statistics"]
    tables, matched = [], []
    for j, (table, recency) in enumerate(zip(old["tables"], old["recencies"], strict=True)):
        timing = dict(zip(("unit", "center", "scale"), recency or (1.0, 0.0, 1.0), strict=True))
        matches = [match for match in old["matches"] if match["table"] == j]
        tables.append(
            _table(
                table,
                timing=timing | {"n_read": old["n_read"], "latest_only": old["latest_only"]},
                matches=[[match["column"], match["feature"]] for match in matches],
                projections=by_table[j]["projections"] if by_table else [],
            )
        )
        for k, match in enumerate(matches if by_table else []):
            added = {"kind": "matched", "match": k, "values": "raw"}
            matched.append(match | added | {"decay_ages": by_table[j]["decay_ages"]})

    statistics = [_aggregate(features, name, "max") for name in ("raw", "missing", "ready")]
    for k, count in enumerate(old["counted_levels"]):
        statistics.append(_aggregate(features, "ones", "sum", by=[k, 2, count]))
    statistics += matched
    has_times = [recency is not None for recency in old["recencies"]]
    for j in range(len(by_table)):
        size = _aggregate(j, "real", "sum", _EVERY_ROW)
        statistics.append({"kind": "rhythm", "table": j} if has_times[j] else size)
    for own in old["followed"]:
        decay_ages = by_table[own["table"]]["decay_ages"]
        statistics.append(own | {"kind": "followed", "decay_ages": decay_ages})
    for j, own in enumerate(by_table):
        statistics += _of_history_values(j, own, has_times[j])

    same = ("n_network_statistics", "n_candidate_statistics", "n_context", "context_is_ranks")
    return {name: old[name] for name in same} | {
        "tables": tables,
        "statistics": statistics,
        "scaler": old["scaler"] | {"tails": [0.0, old["scaler"]["max_score"]]},
        "n_statistics": len(old["scaler"]["kept"]) if by_table else 0,
    }


def _of_history_values(table: int, old: State, has_time: bool) -> list[State]:
    def of_numbers(reduction: str, weighting: list[Any] | None = None) -> list[State]:
        profiles = (
            _aggregate(table, "raw", reduction, weighting, [category, 2, count], number)
            for number, category, count in old["profiles"]
        )
        return [_aggregate(table, "reduced", reduction, weighting), *profiles]

    found = of_numbers("min") + of_numbers("max")
    found += [_aggregate(table, "ready", "mean"), _aggregate(table, "wide", "mean", _EVERY_ROW)]
    fading = [["age", age, 0] for age in old["decay_ages"]]
    fading += [["event", 0.0, 0], ["event", old["event_decay"], 0]]
    for weighting in [_EVERY_ROW, *(fading if has_time else [])]:
        found += [_aggregate(table, name, "sum", weighting) for name in ("ones", "events")]
        for reduction in ("sum", "mean", "share"):
            found += of_numbers(reduction, weighting)
        for k, count in enumerate(old["counted_levels"]):
            found.append(_aggregate(table, "ones", "share", weighting, [k, 2, count]))
    return found
