"""The tasks with several tables and cutoffs: reading them and scoring predictions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, r2_score, roc_auc_score


@dataclass
class HistoryTask:
    """Tables of `key`, `time` and features, and sets of `key`, `cutoff`, `target` and `fold`.

    The tables run past the cutoffs. Fold 0 is the test period. A table may have other keys, called
    `key_...`, beside or in place of `key`. The sets then have them too.
    """

    name: str
    tables: dict[str, pd.DataFrame]
    sets: pd.DataFrame

    @classmethod
    def read(cls, folder: Path, lenders: Path | None = None) -> "HistoryTask":
        """With `lenders`, the tables are those of the task there whose name starts alike."""
        owner = folder if lenders is None else next(lenders.glob(f"{folder.name.split('_')[0]}_*"))
        paths = sorted(owner.glob("tables/*.parquet"))
        tables = {path.stem: pd.read_parquet(path) for path in paths}
        sets = pd.read_parquet(folder / "sets.parquet").reset_index(drop=True)
        return cls(folder.name, tables, sets)

    @property
    def by(self) -> dict[str, list[str]]:
        """Each table's key. The tables that have only the set's own come first."""
        keys = {name: key_columns(table) for name, table in self.tables.items()}
        return dict(sorted(keys.items(), key=lambda item: item[1] != ["key"]))

    @property
    def y(self) -> np.ndarray:
        return self.sets["target"].to_numpy()

    @property
    def test(self) -> np.ndarray:
        """A mask over the sets."""
        return self.sets["fold"].to_numpy() == 0

    @property
    def train(self) -> np.ndarray:
        return ~self.test

    @property
    def kind(self) -> str:
        return "regression" if self.sets["target"].nunique() > 2 else "binary"

    def score(self, predicted: np.ndarray) -> float:
        """R² of the test sets' values, or AUC of their probabilities of the second class."""
        metric = r2_score if self.kind == "regression" else roc_auc_score
        return float(metric(self.y[self.test], predicted))

    def log_loss(self, predicted: np.ndarray) -> float | None:
        if self.kind == "regression":
            return None
        return float(log_loss(self.y[self.test], predicted, labels=np.unique(self.y)))


def key_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name == "key" or name.startswith("key_")]


def history_folders(data: Path, names: list[str] | None) -> list[Path]:
    found = {path.parent.name: path.parent for path in sorted(data.glob("*/sets.parquet"))}
    unknown = [name for name in names or [] if name not in found]
    if unknown or not found:
        raise SystemExit(f"{data} holds the tasks {list(found)}, not {unknown or 'any'}.")
    return [found[name] for name in names or found]
