"""Score against CPU seconds on one thread, for default sksets and the baselines.

On the tasks of over 1,000 sets, "longer" is a fit with ten times the default's time. With
--commit, the defaults of that commit run too. Each model and task has a process of its own, so
that another commit's package can be imported.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from baselines import BASELINES
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from measuring import in_new_process
from tasks import Task, task_folders
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parents[1]


def cpu_seconds(call: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    started = time.process_time()
    return call(*args), time.process_time() - started


def measure_sksets(folder: Path, package: Path, params: dict[str, Any]) -> dict[str, float]:
    sys.path.insert(0, str(package))
    import sksets

    assert Path(sksets.__file__).is_relative_to(package)
    task, records = Task.read(folder), []
    floats = task.elements.select_dtypes("floating")
    X, X64 = (
        sksets.group_sets(table, "set_id", sets=task.targets[["set_id"]])
        for table in (task.elements, task.elements.astype(dict.fromkeys(floats, np.float64)))
    )
    regression = task.kind == "regression"
    estimator = sksets.SetTransformerRegressor if regression else sksets.SetTransformerClassifier
    with warnings.catch_warnings(action="ignore"):  # start-up, on a target that means nothing
        sksets.SetTransformerRegressor(max_epochs=1, n_jobs=1).fit(X[:30], np.arange(30))
    for _, train, test in task.splits():
        model = estimator(random_state=0, n_jobs=1, **params)
        record = {"fit": cpu_seconds(model.fit, X[train], task.y[train])[1]}
        predict = model.predict if regression else model.predict_proba
        record["score"] = task.score(test, predict(X[test]))
        for name, sets in (("predict", X), ("predict float64", X64)):
            record[name] = cpu_seconds(predict, sets[:1000])[1]
        shares = getattr(model, "path_weights_", {})
        records.append(record | {f"share of {path}": share for path, share in shares.items()})
    return pd.DataFrame(records).mean().to_dict()


def measure_baseline(folder: Path, name: str) -> dict[str, float]:
    task, records = Task.read(folder), []
    for split in task.splits():
        predict, seconds = cpu_seconds(BASELINES[name], task, split, 0)
        records.append({"fit": seconds, "score": task.score(split.test, predict())})
    return pd.DataFrame(records).mean().to_dict()


def on_one_thread(measure: Callable[..., dict[str, float]], *args: Any) -> dict[str, float]:
    with threadpool_limits(1):
        return measure(*args)


def measure_task(folder: Path, earlier: Path | None) -> pd.DataFrame:
    def run(*args: Any) -> dict[str, float]:
        return in_new_process(on_one_thread, *args)

    found = {name: run(measure_baseline, folder, name) for name in BASELINES}
    if earlier is not None:
        found["earlier"] = run(measure_sksets, folder, earlier, {})
    found["sksets"] = run(measure_sksets, folder, ROOT, {})
    if not Task.read(folder).is_small:
        longer = {"max_time": 10 * found["sksets"]["fit"]}
        found["longer"] = run(measure_sksets, folder, ROOT, longer)
    results = pd.DataFrame(found).T
    print(folder.name, results.round(4).to_string(), sep="\n", file=sys.stderr, flush=True)
    return results


def geometric_mean(values: Any) -> Any:
    return np.exp(np.log(values).mean(axis=0))


def report(results: pd.DataFrame) -> None:
    scores, seconds = (results[name].unstack(sort=False) for name in ("score", "fit"))
    print(
        "Score", scores.round(4).to_string(), "CPU seconds", seconds.round(1).to_string(), sep="\n"
    )
    ours = results.xs("sksets", level=1)
    print("Default sksets", ours.drop(columns="score").round(2).to_string(), sep="\n")
    if "earlier" in scores:
        gains = (results.xs("earlier", level=1) / ours)[["fit", "predict", "predict float64"]]
        gains.loc["geometric mean"] = geometric_mean(gains)
        print("Times as fast as the earlier commit", gains.round(1).to_string(), sep="\n")
    for model, reference in (("sksets", "earlier"), ("longer", "sksets")):
        if model in scores and reference in scores:
            change = (scores[model] - scores[reference]).dropna()
            print(
                f"{model} against {reference}: mean {change.mean():+.4f}, worst {change.min():+.4f}"
            )


def plot(results: pd.DataFrame, path: Path) -> None:
    """The tasks that every model ran."""
    scores, seconds = (results[name].unstack(sort=False).dropna() for name in ("score", "fit"))
    names = {"earlier": "earlier commit", "longer": "sksets, given\n10 times as long"}
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    costs, means = geometric_mean(seconds), scores.mean()
    for model in scores:
        point = costs[model], means[model]
        axes.scatter(*point, color="tab:blue" if model in ("sksets", "longer") else "tab:gray")
        # A label goes on the side away from the model of the nearest cost.
        neighbour = np.log(costs.drop(model) / costs[model]).abs().idxmin()
        offset, side = ((0, -7), "top") if means[model] < means[neighbour] else ((0, 7), "bottom")
        label = {"xytext": offset, "textcoords": "offset points", "ha": "center", "va": side}
        axes.annotate(names.get(model, model), point, **label)
    axes.set(xscale="log", xlabel="CPU seconds per fit (geometric mean)")
    axes.set(ylabel=f"Mean score on {len(scores)} tasks", xmargin=0.15, ymargin=0.2)
    axes.xaxis.set_major_formatter("{x:g}")
    figure.savefig(path, dpi=110)


def check_out(commit: str, folder: Path) -> Path:
    """Put a commit's package in the folder."""
    archive = folder / "package.tar"
    subprocess.run(["git", "archive", "-o", archive, commit, "sksets"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder per task")
    parser.add_argument("--commit", help="an earlier commit to compare with")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at once")
    parser.add_argument("--plot", type=Path, help="a picture to write")
    args = parser.parse_args()
    # The largest first, so that the jobs end together.
    folders = sorted(task_folders(args.data, args.task), key=lambda f: -len(Task.read(f).targets))
    with tempfile.TemporaryDirectory() as scratch:
        earlier = check_out(args.commit, Path(scratch)) if args.commit else None
        jobs = (delayed(measure_task)(folder, earlier) for folder in folders)
        found = Parallel(args.jobs, backend="threading")(jobs)
    results = pd.concat(found, keys=[folder.name for folder in folders])
    report(results)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
