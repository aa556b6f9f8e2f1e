"""Run the CUDA tests and benchmarks, and write one report. It needs no network and no data.

Run it as ``python benchmarks/gpu_check.py``, which is all that `make gpu-check` does. It needs
sksets' own dependencies and pytest, which may come through PYTHONPATH. The report grows as the
steps run, the cheapest and most telling first, so whatever ends the run loses nothing.
With ``--device cpu`` it runs a small form, which shows that the check itself works.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

ROOT = Path(__file__).resolve().parents[1]


class Step(NamedTuple):
    title: str
    arguments: list[str]  # to Python
    seconds: float  # its share of the time


def steps(device: str) -> list[Step]:
    """Their seconds sum to 9 minutes."""
    pytest = ["-m", "pytest", "-p", "gpu_check", "-p", "no:cacheprovider", "-v", "--tb=short"]
    pytest += ["--device", device]
    speed = ["benchmarks/speed.py", "--model", "baseline", "--model", "sksets", "--device", device]
    if device == "cpu":
        speed += ["--workload", "tiny", "--epochs", "1"]
    fits = ["benchmarks/default_fits.py", "--device", device]
    return [
        Step("Machine", [*fits, "--describe"], 30),
        Step("Tests", [*pytest, "tests/hardware/test_one_device.py"], 110),
        Step("Default fits", fits, 80),
        Step("Large fits", [*fits, "--large"], 90),
        Step("Against a plain loop", speed, 80),
        Step("Two ranks", [*pytest, "tests/hardware/test_ranks.py"], 40),
        Step("Compiling", [*pytest, "tests/hardware/test_compiling.py"], 110),
    ]


def pytest_runtest_logreport(report: Any) -> None:
    """As a plugin of pytest: show a failure at once, as the step may not reach its summary."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def environment() -> dict[str, str]:
    # Absolute, since some tests start Python in another folder.
    given = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    paths = [ROOT, *(Path(path).resolve() for path in given), ROOT / "benchmarks"]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",  # so that a step that is stopped says where it was
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's own plugins are slow, and may warn
    }


def run(step: Step, report: TextIO) -> bool:
    """Whether the step passed. It prints straight into the report."""
    print(f"\n## {step.title}\n\n```text", file=report, flush=True)
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *step.arguments],
        cwd=ROOT,
        env=environment(),
        stdout=report,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        outcome = "failed" if process.wait(step.seconds) else "passed"
    except subprocess.TimeoutExpired:
        outcome = "stopped"
    finally:
        if process.poll() is None:  # with its children, which would hold on to the GPU
            os.killpg(process.pid, signal.SIGABRT)
            process.wait()
    verdict = f"{step.title}: {outcome} after {time.perf_counter() - started:.0f} s."
    print(f"```\n\n{verdict}", file=report, flush=True)
    print(verdict, flush=True)
    return outcome == "passed"


def run_in_turn(steps: list[Step], report: TextIO) -> Iterator[bool]:
    """Whether each step passed. One is stopped after its own seconds and those left by others."""
    deadline = time.perf_counter()
    for step in steps:
        deadline += step.seconds
        yield run(step._replace(seconds=deadline - time.perf_counter()), report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    args = parser.parse_args()
    args.report.parent.mkdir(parents=True, exist_ok=True)
    args.report.write_text(f"# sksets on {args.device}\n", encoding="utf-8")
    with args.report.open("a", encoding="utf-8") as report:
        outcomes = run_in_turn(steps(args.device), report)
        if not next(outcomes):  # on such a machine, no other step can work
            sys.exit(args.report.read_text("utf-8"))
        passed = list(outcomes)
    print(f"The report is in {args.report}.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
