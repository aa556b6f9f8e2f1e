"""Copy tasks with cutoffs, with an embedding beside each column of text, for histories.py.

It needs ``pip install sentence-transformers``, which downloads the model.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from history_tasks import HistoryTask, history_folders
from sentence_transformers import SentenceTransformer

MIN_TEXTS, MIN_WORDS = 500, 3  # distinct values, and words in each on average


def with_embeddings(table: pd.DataFrame, encoder: SentenceTransformer) -> pd.DataFrame:
    for name in table.select_dtypes(["object", "string", "category"]).columns:
        codes, distinct = pd.factorize(table[name])
        texts = [str(text) for text in distinct]
        if len(texts) > MIN_TEXTS and np.mean([len(text.split()) for text in texts]) > MIN_WORDS:
            vectors = encoder.encode(texts)
            table[f"{name}_vector"] = [vectors[code] if code >= 0 else None for code in codes]
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("copies", type=Path, help="the folder to write")
    parser.add_argument("--task", action="append", help="copy this task only; may be repeated")
    args = parser.parse_args()
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    encoder.max_seq_length = 64  # tokens. Longer texts are cut, to keep this to minutes on a CPU
    for task in map(HistoryTask.read, history_folders(args.data, args.task)):
        folder = args.copies / task.name
        (folder / "tables").mkdir(parents=True)
        task.sets.to_parquet(folder / "sets.parquet")
        for name, table in task.tables.items():
            with_embeddings(table, encoder).to_parquet(folder / "tables" / f"{name}.parquet")


if __name__ == "__main__":
    main()
