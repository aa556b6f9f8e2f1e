"""The check must lose nothing on a machine where it gets one try."""

import runpy
import subprocess
import sys

import pytest

from tests.processes import ROOT, environment

pytestmark = pytest.mark.slow

CHECK = runpy.run_path(ROOT / "benchmarks" / "gpu_check.py")
EXTRAS = "distributed hypothesis mapie matplotlib onnx onnxruntime optuna polars pyarrow skops"
EXTRAS += " onnxscript safetensors"  # which only exporting and saving need


def report_of(arguments, seconds, folder):
    with (folder / "report.md").open("a") as report:
        passed = CHECK["run"](CHECK["Step"]("Step", arguments, seconds), report)
    return passed, (folder / "report.md").read_text()


def test_a_step_finds_packages_on_a_relative_pythonpath(tmp_path, monkeypatch):
    (tmp_path / "carried").mkdir()
    (tmp_path / "carried" / "wheel_of_ours.py").write_text("print('found it')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "carried")
    passed, report = report_of(["-c", "import wheel_of_ours"], 60, tmp_path)
    assert passed and "found it" in report


def test_a_step_that_is_stopped_keeps_its_failures_and_says_where_it_was(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, signal\n"
        "def test_fails(): assert 6 * 7 == 41\n"
        "def test_hangs(): os.killpg(0, signal.SIGABRT)\n"  # as the check does at the limit
    )
    arguments = ["-m", "pytest", "-p", "gpu_check", "--rootdir", tmp_path, tmp_path / "test_it.py"]
    passed, report = report_of(arguments, 60, tmp_path)
    assert not passed and "assert (6 * 7) == 41" in report and "in test_hangs" in report
    passed, report = report_of(["-c", "import signal; signal.pause()"], 0.1, tmp_path)
    assert not passed and "Step: stopped" in report


def test_the_steps_end_within_nine_minutes_and_pass_on_the_time_that_they_leave(monkeypatch):
    limits = []

    def run(step, report):
        limits.append(step.seconds)
        return True

    steps = CHECK["steps"]("cuda")
    monkeypatch.setitem(CHECK["run_in_turn"].__globals__, "run", run)
    assert all(CHECK["run_in_turn"](steps, None))
    assert limits[0] == pytest.approx(steps[0].seconds, abs=1)
    assert limits[-1] == pytest.approx(9 * 60, abs=1)


def test_the_hardware_tests_need_no_extra():
    code = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({EXTRAS.split()}))\n"
        "sys.exit(pytest.main(['--collect-only', 'tests/hardware']))"
    )
    settings = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=settings, capture_output=True, check=False
    )
    assert result.returncode == 0, result.stdout.decode()
