"""Score and CPU seconds of default fits on every task, by this checkout and by others.

SHARED holds the folders `data`, `histories`, `items`, `survival` and `elements`, as the other
benchmarks describe them. Each fit runs on one thread, in a process that imports sksets from its
checkout. The checkouts take turns, so that a busy machine slows them alike.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

ROOT = Path(__file__).resolve().parents[1]
SUITES = ("data", "histories", "items", "survival", "elements")
# For each fold: a score that is better if higher, and the seconds to fit and, if known, to predict.
Results = Iterator[tuple[float, float, float]]


def one_table(path: Path, seed: int) -> Results:
    from accuracy import fit_sksets
    from histories import timed
    from tasks import Task

    task = Task.read(path)
    for split in task.splits():
        predict, seconds = timed(fit_sksets, task, split, seed)
        predicted, predicting = timed(predict)
        yield task.score(split.test, predicted), seconds, predicting


def histories(path: Path, seed: int) -> Results:
    from histories import fit_sksets, timed
    from history_tasks import HistoryTask

    lenders = None if (path / "tables").exists() else path.parents[1] / "histories"
    task = HistoryTask.read(path, lenders)
    predict, seconds = timed(fit_sksets, task, seed)
    predicted, predicting = timed(predict)
    yield task.score(predicted), seconds, predicting


def survival(path: Path, seed: int) -> Results:
    from survival import folds_of, measure

    for fold in folds_of(path):
        (record,) = measure(path, path.parents[1] / "histories", fold, ["sksets"], seed)
        yield record["concordance"], record["seconds"], np.nan


def elements(path: Path, seed: int) -> Results:
    from elements import Task, measure

    sign = -1 if Task.read(path).kind == "choice" else 1  # a choice is scored by its loss
    for model in ("sksets", "with coordinates"):
        if record := measure(path, model, seed):
            yield sign * record["score"], record["seconds"], np.nan


def measure(path: Path, seed: int) -> dict[str, float]:
    suites: dict[str, Callable[[Path, int], Results]] = {
        "data": one_table,
        "histories": histories,
        "items": histories,
        "survival": survival,
        "elements": elements,
    }
    means = np.mean(list(suites[path.parent.name](path, seed)), axis=0)
    return dict(zip(("score", "seconds", "predicting"), means, strict=True))


def run(results: Path, job: tuple[Path, int, Path]) -> None:
    path, seed, checkout = job
    code = f"import compare as c; print(c.json.dumps(c.measure(c.Path({str(path)!r}), {seed})))"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT / "benchmarks")]),
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-W", "ignore", "-c", code]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    key = {"suite": path.parent.name, "task": path.stem, "seed": seed, "checkout": checkout.name}
    with results.open("a") as file:
        print(json.dumps(key | json.loads(output.splitlines()[-1])), file=file)


def report(results: pd.DataFrame, first: str) -> None:
    """Each checkout against the `first`, over the seeds that both ran."""
    keys = ["suite", "task", "seed"]
    base = results[results["checkout"] == first]
    for name, own in results[results["checkout"] != first].groupby("checkout"):
        paired = own.merge(base, on=keys, suffixes=("", " before"))
        table = paired.groupby(keys[:2]).mean(numeric_only=True).drop(columns="seed")
        table["change"] = table["score"] - table["score before"]
        table["time ratio"] = table["seconds"] / table["seconds before"]
        table["predict ratio"] = table["predicting"] / table["predicting before"]
        ratios = {"time ratio": ["max", gmean], "predict ratio": ["max", gmean]}
        summary = table.groupby("suite").agg({"change": "mean", **ratios})
        print(f"\n{name} against {first}", table.round(4).to_string(), sep="\n")
        print("\nBy suite", summary.round(4).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("checkouts", type=Path, nargs="+", help="the first is the yardstick")
    parser.add_argument("--suite", action="append", choices=SUITES, help="may be repeated")
    parser.add_argument("--task", action="append", help="likewise")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    default = ROOT / "benchmarks" / "results" / "compare.jsonl"
    parser.add_argument("--results", type=Path, default=default, help="the file to resume from")
    args = parser.parse_args()

    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()
    records = map(json.loads, args.results.read_text().splitlines())
    done = {(record["task"], record["seed"], record["checkout"]) for record in records}
    checkouts = [checkout.resolve() for checkout in args.checkouts]
    paths = [
        path.resolve()
        for suite in args.suite or SUITES
        for path in sorted((args.shared / suite).iterdir())
        if path.suffix != ".md" and path.stem in (args.task or [path.stem])
    ]
    jobs = [
        (path, seed, checkout)
        for seed in range(args.seeds)
        for path in paths
        for checkout in checkouts
        if (path.stem, seed, checkout.name) not in done
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(partial(run, args.results), jobs))
    results = pd.read_json(args.results, lines=True)
    is_asked = results["task"].isin([path.stem for path in paths])
    is_asked &= results["checkout"].isin([checkout.name for checkout in checkouts])
    report(results[is_asked], checkouts[0].name)


if __name__ == "__main__":
    main()
