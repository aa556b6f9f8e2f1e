"""The benchmark tasks: reading them, splitting them and scoring predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, r2_score, roc_auc_score

SMALL = 1000  # below this many sets, every fold is held out in turn


class Split(NamedTuple):
    fold: int
    train: np.ndarray
    test: np.ndarray


@dataclass
class Task:
    name: str
    elements: pd.DataFrame
    targets: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Task":
        tables = (pd.read_parquet(folder / f"{name}.parquet") for name in ("elements", "targets"))
        return cls(folder.name, *tables)

    @property
    def y(self) -> np.ndarray:
        values = self.targets.drop(columns=["set_id", "fold"]).to_numpy()
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def kind(self) -> str:
        if self.y.ndim == 2:
            return "multilabel"
        if self.y.dtype.kind == "f":
            return "regression"
        return "binary" if len(np.unique(self.y)) == 2 else "multiclass"

    @property
    def is_small(self) -> bool:
        return len(self.targets) < SMALL

    def splits(self) -> Iterator[Split]:
        folds = self.targets["fold"].to_numpy()
        for fold in range(5 if self.is_small else 1):
            yield Split(fold, np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))

    def score(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        """`predicted` holds values, or one column of scores per class or label."""
        y = self.y[rows]
        if self.kind == "regression":
            return float(r2_score(y, predicted))
        if self.kind == "multiclass":
            return float(np.mean(np.unique(self.y)[predicted.argmax(1)] == y))
        if self.kind == "binary":
            return float(roc_auc_score(y, predicted[:, -1]))
        return float(roc_auc_score(y, predicted, average="micro"))

    def log_loss(self, rows: np.ndarray, predicted: np.ndarray) -> float | None:
        """For single-label tasks and models that give probabilities."""
        if self.kind not in ("binary", "multiclass") or not np.allclose(predicted.sum(1), 1):
            return None
        return float(log_loss(self.y[rows], predicted, labels=np.unique(self.y)))


def task_folders(data: Path, names: list[str] | None) -> list[Path]:
    found = {path.parent.name: path.parent for path in sorted(data.glob("*/targets.parquet"))}
    unknown = [name for name in names or [] if name not in found]
    if unknown or not found:
        raise SystemExit(f"{data} holds the tasks {list(found)}, not {unknown or 'any'}.")
    return [found[name] for name in names or found]
