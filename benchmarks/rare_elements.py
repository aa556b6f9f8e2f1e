"""Sets in which about 1% of the elements decide the label, and memos in which one word does.

GENERATORS is a Python file with the functions `patches` and `digits`. Each takes a seed, and
returns the training and the test sets as (sets, labels, which elements were planted).
"""

import argparse
import runpy
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from sksets import SetTransformerClassifier, group_sets
from sksets.inspection import element_importance

EXPLAINED_SETS = 5
WORDS = ["GROCER", "FUEL", "CAFE", "PHARMACY", "RAIL", "BOOKS", "CINEMA", "GYM", "TAXI", "HOTEL"]


def memos(seed: int) -> list[tuple[Any, np.ndarray, None]]:
    rng, y, parts = np.random.default_rng(seed), np.arange(400) % 2, []
    for _ in range(2):
        words = rng.choice(WORDS, (400, 5))
        words[y == 1, 0] = "CASINO"
        texts = np.array([f"CARD {word} REF {rng.integers(10**8)}" for word in words.flat])
        texts[4::50] = "MONTHLY ACCOUNT FEE"
        table = pd.DataFrame({"key": np.arange(400).repeat(5), "memo": texts})
        parts.append((group_sets(table, "key"), y, None))
    return parts


def measure(make: Any, seed: int) -> dict[str, float]:
    (X, y, _), (X_test, y_test, planted) = make(seed)
    started = time.process_time()
    model = SetTransformerClassifier(random_state=seed, n_jobs=1).fit(X, y)
    found = {"seconds": time.process_time() - started}
    found["AUC"] = roc_auc_score(y_test, model.decision_function(X_test))
    if planted is not None:
        rows = np.flatnonzero(y_test)[:EXPLAINED_SETS]
        effects = element_importance(model, [X_test[row] for row in rows])
        found["element AUC"] = np.mean(
            list(map(roc_auc_score, [planted[r] for r in rows], effects))
        )
    return found | getattr(model, "path_weights_", {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generators")
    parser.add_argument("--task", action="append", help="run this task only; may be repeated")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    made = runpy.run_path(args.generators)
    tasks = {
        "patches": made["patches"],
        "narrow patches": partial(made["patches"], width=96, sizes=(400, 800)),
        "digit 0": made["digits"],
        "digit 0, smaller sets": partial(made["digits"], sizes=(100, 300)),
        **{f"digit {digit}": partial(made["digits"], digit=digit) for digit in (3, 4, 7)},
        "memos": memos,
    }
    for name in args.task or tasks:
        results = pd.DataFrame([measure(tasks[name], seed) for seed in range(args.seeds)])
        print(name, results.mean().round(3).to_dict(), f"least AUC {results['AUC'].min():.3f}")


if __name__ == "__main__":
    main()
