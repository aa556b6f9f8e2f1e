"""Run the CUDA tests and benchmarks, and write one report. It needs no network and no data.

With ``--device cpu`` it runs a small form, which shows that the check itself works.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import sksets

ROOT = Path(__file__).parents[1]


def default_fits(device: str) -> None:
    """Default fits, and the choices that "auto" has yet to be tuned for."""
    n_sets, rng = (200 if device == "cpu" else 4000), np.random.default_rng(0)
    variants = [{}, {"precision": "float32"}, {"precision": "bfloat16"}, {"max_time": 5}]
    for size in (10, 100 if device == "cpu" else 500):
        X = [rng.standard_normal((n, 16), np.float32) for n in rng.integers(2, size, n_sets)]
        y, cut = np.array([(s[:, 0] * s[:, 1]).mean() for s in X]), n_sets * 4 // 5
        for params in variants:
            model = sksets.SetTransformerRegressor(device=device, random_state=0, **params)
            started = time.perf_counter()
            model.fit(X[:cut], y[:cut])
            fitted = time.perf_counter()
            score = model.score(X[cut:], y[cut:])
            print(
                f"Up to {size} elements, {params or 'defaults'}: fit {fitted - started:.1f} s, "
                f"predict {time.perf_counter() - fitted:.2f} s, R2 {score:.3f}\n"
                f"  {model.resolved_params_}",
                flush=True,
            )


def steps(device: str) -> dict[str, tuple[list[str], int]]:
    """Each step's arguments to Python and its most seconds, which sum to under 8 minutes."""
    small = ["--workload", "tiny", "--epochs", "1"] if device == "cpu" else []
    tests = ["tests/training/test_devices.py"] if device == "cpu" else ["-m", "cuda", "tests"]
    speed = ["benchmarks/speed.py", "--model", "baseline", "--model", "sksets"]
    return {
        "Tests": (["-m", "pytest", "-q", "--tb=short", *tests], 220),
        "Default fits": ([__file__, "--device", device, "--fits-only"], 110),
        "Against a plain loop": ([*speed, "--device", device, *small], 130),
    }


def run(arguments: list[str], seconds: int) -> tuple[str, str]:
    """The outcome, and all that was printed."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=ROOT, env=environment, timeout=seconds, **pipes)
    except subprocess.TimeoutExpired as late:
        return f"stopped after {seconds} s", (late.output or b"").decode(errors="replace")
    return "failed" if done.returncode else "passed", done.stdout.decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--fits-only", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.fits_only:
        return default_fits(args.device)
    if args.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(
            f"torch {torch.__version__} sees no GPU. Name a Python with a CUDA build of torch, as "
            "in `make gpu-check PYTHON=path/to/python`, or run the small form with DEVICE=cpu."
        )
    card = torch.cuda.get_device_name() if args.device == "cuda" else "no GPU"
    lines = [
        f"# sksets {sksets.__version__} on {card}",
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.platform()}, "
        f"{torch.get_num_threads()} threads",
    ]
    outcomes = []
    for name, (arguments, seconds) in steps(args.device).items():
        started = time.perf_counter()
        outcome, output = run(arguments, seconds)
        outcomes.append(outcome)
        print(title := f"{name}: {outcome} ({time.perf_counter() - started:.0f} s)", flush=True)
        lines += [f"## {title}", f"```text\n{output.strip()}\n```"]
        args.report.write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    print(f"The report is in {args.report}.")
    sys.exit(set(outcomes) != {"passed"})


if __name__ == "__main__":
    main()
