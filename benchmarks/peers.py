"""Neural peers on the accuracy tasks. Run `make peers`, then this with .venv-peers/bin/python.

Each gets standardised numbers, missing flags and one-hot categories, a linear embedding, AdamW
on a one-cycle schedule, and the best epoch on a held-out eighth. An epoch of long sets is slow,
so sets are sampled down to 128 elements in training, and training stops at a time limit.
"""

import copy
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from plain_models import GeometricSetTransformer
from runner import run, table
from sklearn.model_selection import train_test_split
from tasks import Split, Task
from torch import Tensor, nn
from torch.nn import functional
from torchmil.models import ABMIL, TransformerABMIL

from sksets.nn import pad_collate

DIM, EPOCHS, BATCH, PATIENCE, MAX_SIZE, MAX_SECONDS = 64, 30, 32, 10, 128, 150


def tensors(task: Task, train: np.ndarray) -> list[Tensor]:
    keys, columns = task.elements["set_id"], task.elements.drop(columns="set_id")
    numbers = columns.select_dtypes("number")
    known = numbers[keys.isin(task.targets["set_id"].iloc[train])]
    parts = [((numbers - known.mean()) / known.std().replace(0, 1)).clip(-10, 10).fillna(0)]
    parts.append(numbers.isna().loc[:, known.isna().any()])
    parts += [pd.get_dummies(columns[name]) for name in columns.select_dtypes("category")]
    values = torch.tensor(np.column_stack([part.to_numpy(np.float32) for part in parts]))
    rows = task.elements.groupby("set_id").indices
    return [values[rows[key]] for key in task.targets["set_id"]]


def build(peer: str, task: Task, n_columns: int) -> nn.Module | None:
    if peer == "pyg":
        n_outputs = len(np.unique(task.y)) if task.kind == "multiclass" else task.y[0].size
        return GeometricSetTransformer(n_columns, DIM, 4, n_outputs, ln=True)
    if task.kind != "binary":
        return None
    embed = nn.Sequential(nn.Linear(n_columns, DIM), nn.ReLU())
    if peer == "abmil":
        return ABMIL((n_columns,), feat_ext=embed)
    return TransformerABMIL((n_columns,), feat_ext=embed, transf_att_dim=DIM, transf_n_heads=4)


def fit_peer(peer: str, task: Task, split: Split, seed: int) -> Callable[[], np.ndarray] | None:
    torch.manual_seed(seed)
    sets, y = tensors(task, split.train), task.y
    model = build(peer, task, sets[0].shape[1])
    if model is None:
        return None
    mean, std = (
        (y[split.train].mean(), y[split.train].std()) if task.kind == "regression" else (0, 1)
    )
    target = torch.tensor((y - mean) / std, dtype=torch.float32).reshape(len(y), -1)

    def outputs(rows: np.ndarray) -> Tensor:
        chosen = [sets[row] for row in rows]
        if model.training:
            chosen = [s[torch.randperm(len(s))[:MAX_SIZE]] for s in chosen]
        return model(*pad_collate(chosen).values()).reshape(len(rows), -1)

    def loss(found: Tensor, rows: np.ndarray) -> Tensor:
        if task.kind == "multiclass":
            return functional.cross_entropy(found, target[rows, 0].long())
        if task.kind == "regression":
            return functional.mse_loss(found, target[rows])
        return functional.binary_cross_entropy_with_logits(found, target[rows])

    @torch.no_grad()
    def evaluate(rows: np.ndarray) -> Tensor:
        model.eval()
        order = np.argsort([len(sets[row]) for row in rows])
        parts = np.array_split(rows[order], -(-len(rows) // BATCH))
        return torch.cat([outputs(part) for part in parts])[order.argsort()]

    strata = y[split.train] if task.kind == "binary" else None
    train, valid = train_test_split(
        split.train, test_size=0.125, stratify=strata, random_state=seed
    )
    n_batches = -(-len(train) // BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    started, best, waited, progress = time.perf_counter(), (np.inf, {}), 0, 0.0
    for epoch in range(EPOCHS):
        model.train()
        for step, rows in enumerate(np.array_split(train[torch.randperm(len(train))], n_batches)):
            # The schedule follows the clock when that runs out first, so it always anneals.
            elapsed = (time.perf_counter() - started) / MAX_SECONDS
            progress = min(1, max((epoch + (step + 0.5) / n_batches) / EPOCHS, elapsed))
            optimizer.param_groups[0]["lr"] = 3e-3 * min(progress / 0.1, (1 - progress) / 0.9)
            optimizer.zero_grad()
            loss(outputs(rows), rows).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        current, waited = loss(evaluate(valid), valid).item(), waited + 1
        if current < best[0]:
            best, waited = (current, copy.deepcopy(model.state_dict())), 0
        if waited >= PATIENCE or progress == 1:
            break
    model.load_state_dict(best[1])

    def predict() -> np.ndarray:
        found = evaluate(split.test).double()
        if task.kind == "regression":
            return found[:, 0].numpy() * std + mean
        if task.kind == "binary":
            found = functional.pad(found, (1, 0))
        return (found.sigmoid() if task.kind == "multilabel" else found.softmax(1)).numpy()

    return predict


def main() -> None:
    peers = {name: partial(fit_peer, name) for name in ("abmil", "transformer_abmil", "pyg")}
    scores = table(run(peers, __doc__), "score")
    scores = scores[[name for name in ("sksets", *peers) if name in scores]]
    print(scores.round(3).to_string())
    for name in scores.columns[1:] if "sksets" in scores else []:
        both = scores[["sksets", name]].dropna()
        print(f"Mean over the {len(both)} tasks of {name}:", both.mean().round(3).to_dict())


if __name__ == "__main__":
    main()
