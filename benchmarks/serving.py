"""An exported model against its estimator: starting up, memory, and a request. It needs Linux."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sksets

# A new process imports, loads and answers one request from raw tables, and then more of them.
SERVER = """
import json, pathlib, statistics, sys, time
started = time.perf_counter()
import pandas as pd, sksets
model = (sksets.serving.load if sys.argv[1].endswith("onnx") else sksets.load)(sys.argv[1])
tables, sets, options = pd.read_pickle("tables.pickle")

def group(sets):
    own = {name: t[t["customer"].isin(sets["customer"])] for name, t in tables.items()}
    return sksets.group_sets(own, "customer", sets=sets, **options)

def seconds(X):
    begun = time.perf_counter()
    model.predict_proba(X)
    return time.perf_counter() - begun

seconds(group(sets[:1]))
found = {"start, s": time.perf_counter() - started}
status = pathlib.Path("/proc/self/status").read_text()
found["memory, MiB"] = int(status.split("VmHWM:")[1].split()[0]) / 1024
X = group(sets)
found["one set, ms"] = 1e3 * statistics.median(seconds(X[[row]]) for row in range(300))
found["1,000 sets, ms"] = 1e3 * statistics.median(seconds(X) for _ in range(3))
print(json.dumps([found, model.predict_proba(X).tolist()]))
"""


def one_table() -> tuple[dict, pd.DataFrame, dict, pd.Series]:
    orders, customers = sksets.datasets.make_orders(1000, as_tables=True, random_state=0)
    y = customers.pop("churned")
    return {"orders": orders}, customers, {}, y


def histories() -> tuple[dict, pd.DataFrame, dict, pd.Series]:
    orders, tickets, customers = sksets.datasets.make_shop(600, random_state=0)
    months = pd.date_range("2024-01", "2024-10", freq="3MS")
    labels = sksets.future_targets(orders, "customer", time="at", cutoffs=months, horizon="90D")
    sets = labels.merge(customers).head(1000)
    y = sets.pop("target")
    return {"orders": orders, "tickets": tickets}, sets, {"time": "at", "cutoff": "cutoff"}, y


def serve(python: str, file: str, folder: Path) -> tuple[pd.Series, np.ndarray]:
    """Medians over three processes, and the probabilities."""
    command = [python, "-c", SERVER, file]
    runs = [json.loads(subprocess.check_output(command, cwd=folder)) for _ in range(3)]
    return pd.DataFrame([found for found, _ in runs]).median(), np.array(runs[0][1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the server's, without torch")
    python = parser.parse_args().python
    pd.options.mode.string_storage = "python"  # so that the server unpickles without pyarrow
    for task in (one_table, histories):
        tables, sets, options, y = task()
        X = sksets.group_sets(tables, "customer", sets=sets, **options)
        model = sksets.SetTransformerClassifier(random_state=0).fit(X, y.to_numpy())
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            pd.to_pickle((tables, sets, options), folder / "tables.pickle")
            sksets.save(model, folder / "model.sksets")
            sksets.export_onnx(model, folder / "model.onnx")
            estimator, expected = serve(sys.executable, "model.sksets", folder)
            exported, found = serve(python, "model.onnx", folder)
        figures = {"estimator": estimator, "exported": exported, "ratio": exported / estimator}
        print(f"{task.__name__}: they differ by {np.abs(found - expected).max():.0e}")
        print(pd.DataFrame(figures).assign(target=[0.5, 0.5, 1, None]).round(2), flush=True)


if __name__ == "__main__":
    main()
