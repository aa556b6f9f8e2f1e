"""Install torch into this environment: a CUDA build only if the machine has an NVIDIA GPU."""

import importlib.util
import platform
import shutil
import subprocess
import sys

VERSION = "2.13.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
    return subprocess.run(command, check=False).returncode == 0


def has_gpu() -> bool:
    if shutil.which("nvidia-smi") is None:
        return False
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return listed.returncode == 0 and "GPU" in listed.stdout


def main(version: str = VERSION) -> None:
    if importlib.util.find_spec("torch") is not None:
        return
    # Outside Linux, the default wheels have no CUDA in them.
    if platform.system() != "Linux" or has_gpu():
        installed = pip_install(f"torch=={version}")
    else:
        # The "+cpu" label matches no CUDA build. pip's own sources may have it; PyTorch's does.
        cpu_build = f"torch=={version}+cpu"
        installed = pip_install(cpu_build) or pip_install(cpu_build, "--index-url", CPU_INDEX)
    if not installed:
        raise SystemExit(f"Could not install torch {version}. Install it by hand, then rerun make.")


if __name__ == "__main__":
    main(*sys.argv[1:])
