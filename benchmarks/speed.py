"""Sets per second and peak memory of fit and predict, beside a hand-written loop and PyG.

Each measurement runs in a process of its own. PyG's rows appear if it is installed.
"""

import argparse
import importlib.util
import math
import sys
import time
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from measuring import in_new_process, peak_memory
from plain_models import GeometricSetTransformer, PlainSetTransformer

from sksets import SetTransformerRegressor
from sksets.nn import pad_collate

DIM, HEADS, INDS, BATCH = 128, 4, 32, 64
WORKLOADS = {"tiny": 16, "skewed": 16, "fixed": 3, "wide": 512}  # and their columns

Predict = Callable[[list[np.ndarray]], np.ndarray]


def workload(name: str, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Sets whose elements shift with their size, and a target that follows both."""
    rng = np.random.default_rng(seed)
    sizes = {
        "tiny": rng.integers(2, 21, 8192),
        "skewed": rng.lognormal(math.log(50), 1, 1024).clip(1, 2000).astype(int),
        "fixed": np.full(256, 500),
        "wide": rng.integers(50, 501, 256),
    }[name]
    sets = [rng.standard_normal((n, WORKLOADS[name]), np.float32) for n in sizes]
    size_effect = (np.log(sizes) - np.log(sizes).mean()) / max(np.log(sizes).std(), 1e-3)
    shifts = rng.normal(size=len(sets))
    for elements, effect, shift in zip(sets, size_effect, shifts, strict=True):
        elements[:, :2] += (0.5 * effect, 0.5 * shift)
    return sets, ((size_effect + shifts) / 2**0.5).astype(np.float32)


def fit_ours(
    sets: list[np.ndarray], y: np.ndarray, epochs: int, device: str, **extra: Any
) -> Predict:
    shape = {"dim_hidden": DIM, "num_heads": HEADS, "num_inds": INDS, "num_blocks": 2}
    model = SetTransformerRegressor(
        architecture="paper",
        n_estimators=1,
        early_stopping=False,
        batch_size=BATCH,
        max_epochs=epochs,
        device=device,
        **shape | extra,
    )
    return model.fit(sets, y).predict


def fit_by_hand(
    model: torch.nn.Module, sets: list[np.ndarray], y: np.ndarray, epochs: int, device: str
) -> Predict:
    model.to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)

    def outputs(chosen: list[np.ndarray]) -> torch.Tensor:
        batch = pad_collate([torch.from_numpy(elements) for elements in chosen])
        return model(batch["X"].to(device), batch["mask"].to(device))[:, 0]

    for _ in range(epochs):
        for rows in torch.randperm(len(sets)).split(BATCH):
            errors = outputs([sets[row] for row in rows]) - torch.from_numpy(y)[rows].to(device)
            optimizer.zero_grad()
            errors.square().mean().backward()
            optimizer.step()

    @torch.no_grad()
    def predict(new: list[np.ndarray]) -> np.ndarray:
        parts = [outputs(new[start : start + BATCH]) for start in range(0, len(new), BATCH)]
        return torch.cat(parts).cpu().numpy()

    return predict


def fit(model: str, seed: int, sets: list[np.ndarray], *args: Any) -> Predict:
    torch.manual_seed(seed)
    if model == "baseline":
        return fit_by_hand(PlainSetTransformer(sets[0].shape[1], DIM, HEADS, INDS), sets, *args)
    if model == "pyg":
        return fit_by_hand(GeometricSetTransformer(sets[0].shape[1], DIM, HEADS), sets, *args)
    precision = next((name for name in ("float32", "bfloat16") if name in model), "auto")
    block = "sab" if "sab" in model else "isab"
    return fit_ours(sets, *args, block=block, precision=precision, random_state=seed)


def measure(model: str, name: str, seed: int, epochs: int, device: str) -> dict[str, Any]:
    (sets, y), (new_sets, new_y) = workload(name, 0), workload(name, 1)
    fit(
        model, seed, [elements[:8] for elements in sets[:4]], y[:4], 1, device
    )  # imports and start-up
    with peak_memory(device) as memory:
        started = time.perf_counter()
        predict = fit(model, seed, sets, y, epochs, device)
        if device != "cpu":
            torch.cuda.synchronize()
        fitted = time.perf_counter()
        predicted = predict(new_sets)
        finished = time.perf_counter()
    return {
        "workload": name,
        "model": model,
        "fit sets/s": len(sets) * epochs / (fitted - started),
        "predict sets/s": len(sets) / (finished - fitted),
        "peak MiB": memory.added / 2**20,
        "held-out loss": float(np.mean((predicted - new_y) ** 2)),
    }


def limit(name: str, device: str) -> dict[str, Any]:
    """The published model's multiplications on real elements, at the float32 product's rate."""
    square = torch.randn(2048, 2048, device=device)
    times = []
    for _ in range(5):
        started = time.perf_counter()
        (square @ square).sum().item()
        times.append(time.perf_counter() - started)
    size = np.mean([len(elements) for elements in workload(name, 0)[0]])
    per_element = sum(3 * d + DIM + 4 * INDS for d in (WORKLOADS[name], DIM)) + 2 * DIM + 2
    forward = (size * per_element + (2 * 3 * INDS + 1) * DIM) * DIM
    rate = 2048**3 / min(times) / forward
    return {"workload": name, "model": "limit", "fit sets/s": rate / 3, "predict sets/s": rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    models = ["baseline", "sksets", "sksets float32", "sksets bfloat16"]
    models += ["pyg", "sksets sab"] if importlib.util.find_spec("torch_geometric") else []
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=1, help="the figures are means over these")
    parser.add_argument("--workload", action="append", choices=list(WORKLOADS))
    parser.add_argument("--model", action="append", choices=models)
    args = parser.parse_args()
    rows = []
    for name in args.workload or WORKLOADS:
        for seed, model in product(range(args.seeds), args.model or models):
            rows.append(in_new_process(measure, model, name, seed, args.epochs, args.device))
            print(rows[-1], file=sys.stderr, flush=True)  # in case the run is cut short
        rows.append(limit(name, args.device))
    table = pd.DataFrame(rows).groupby(["workload", "model"], sort=False).mean()
    print(f"{torch.get_num_threads()} threads, {args.device}, {args.epochs} epochs")
    print(table.to_string(float_format=lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}"))
    speeds = table[["fit sets/s", "predict sets/s"]].swaplevel().sort_index()
    for ours, theirs in (
        ("sksets", "baseline"),
        ("sksets float32", "baseline"),
        ("sksets bfloat16", "baseline"),
        ("sksets sab", "pyg"),
    ):
        if ours in speeds.index and theirs in speeds.index:
            ratios = speeds.loc[ours] / speeds.loc[theirs]
            ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
            print(f"\n{ours} / {theirs}", ratios.round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
