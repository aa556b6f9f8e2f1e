"""Running models over tasks, keeping each result on disk, and printing the table."""

import argparse
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tasks import Split, Task, task_folders

# A model is fitted by calling it, and returns the function that predicts the held-out sets. It
# returns None for a task that it does not accept. The function's `notes`, if any, are recorded too.
Model = Callable[[Task, Split, int], Callable[[], np.ndarray] | None]

_KEY = ("task", "model", "fold", "seed")


def run(
    models: Mapping[str, Model], description: str | None, file_name: str = "accuracy"
) -> pd.DataFrame:
    """Run what the command line asks for and the results file lacks. Return all its results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--model", action="append", choices=list(models), help="likewise")
    parser.add_argument("--seeds", type=int, default=3, help="seeds on tasks under 1,000 sets")
    parser.add_argument("--large-seeds", type=int, default=1, help="seeds on the other tasks")
    parser.add_argument("--jobs", type=int, default=1, help="fits at once, sharing the cores")
    default = Path(__file__).parent / "results" / f"{file_name}.jsonl"
    parser.add_argument("--results", type=Path, default=default, help="the file to resume from")
    args = parser.parse_args()

    args.results.parent.mkdir(parents=True, exist_ok=True)
    done = {tuple(record[key] for key in _KEY) for record in _read(args.results)}
    folders = task_folders(args.data, args.task)
    jobs = [
        delayed(_measure)(models[name], name, folder, split, seed)
        for folder, task in zip(folders, map(Task.read, folders), strict=True)
        for name in args.model or models
        for seed in range(args.seeds if task.is_small else args.large_seeds)
        for split in task.splits()
        if (task.name, name, split.fold, seed) not in done
    ]
    for record in Parallel(args.jobs, batch_size=1, return_as="generator_unordered")(jobs):
        if record is not None:
            with args.results.open("a") as file:
                print(json.dumps(record), file=file)
    results = pd.DataFrame(_read(args.results))
    return results[results["task"].isin([folder.name for folder in folders])]


def table(results: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The mean over folds and seeds, with a row per task and a column per model."""
    return results.pivot_table(measure, "task", "model", sort=False).dropna(axis=1, how="all")


def _read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _measure(model: Model, name: str, folder: Path, split: Split, seed: int) -> dict | None:
    task = Task.read(folder)
    started = time.perf_counter()
    predict = model(task, split, seed)
    seconds = time.perf_counter() - started
    if predict is None:
        return None
    predicted = predict()
    score, log_loss = task.score(split.test, predicted), task.log_loss(split.test, predicted)
    key = dict(zip(_KEY, (task.name, name, split.fold, seed), strict=True))
    return (
        key
        | {"score": score, "log_loss": log_loss, "seconds": seconds}
        | getattr(predict, "notes", {})
    )
