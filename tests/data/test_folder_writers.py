"""Several processes that write one folder, and one that is killed."""

import subprocess
import sys

import numpy as np
import pytest

from sksets import SetArray

APPENDS = """
import sys, numpy as np, pandas as pd, sksets
print(flush=True)
input()
for piece in range(15):
    key = np.arange(50).repeat(3) + 100 * piece + 10_000 * int(sys.argv[1])
    table = pd.DataFrame({"key": key, "number": key, "name": key.astype(str)})
    sksets.group_sets(table, "key").save("sets", append=True)
"""

KILLED = """
import os, signal, sys, numpy as np, sksets
os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
sksets.SetArray(np.zeros((99, 9, 2))).save("sets", append=sys.argv[1] == "True")
"""


@pytest.mark.slow
def test_processes_that_append_at_once_all_succeed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    writers = [subprocess.Popen([sys.executable, "-c", APPENDS, n], **pipes) for n in "123"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:  # all have imported, so they start together
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate(timeout=120)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    X = SetArray.load(tmp_path / "sets", verify=True)
    rows = X.to_frame()
    assert X.ids.nunique() == len(X) == 3 * 15 * 50
    assert X.ids.repeat(3).tolist() == rows["number"].tolist() == [*map(int, rows["name"])]


@pytest.mark.parametrize("append", [False, True])
def test_a_later_save_reclaims_what_a_killed_one_left(tmp_path, append):
    def sizes(folder):
        return sorted((file.suffix, file.stat().st_size) for file in folder.glob("[!s]*"))

    X = SetArray(np.ones((4, 3, 2)))
    for name in ("sets", "clean"):
        X.save(tmp_path / name)
    killed = subprocess.run([sys.executable, "-c", KILLED, str(append)], cwd=tmp_path, check=False)
    assert killed.returncode == -9 and sizes(tmp_path / "sets") != sizes(tmp_path / "clean")
    for name in ("sets", "clean"):
        X.save(tmp_path / name, append=True)
    assert sizes(tmp_path / "sets") == sizes(tmp_path / "clean")
    assert SetArray.load(tmp_path / "sets", verify=True).to_frame()["x1"].tolist() == [1] * 24


def test_an_append_starts_afresh_after_a_killed_first_save(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, "True"], cwd=tmp_path, check=False)
    left = set(tmp_path.glob("sets/*.block0"))
    assert killed.returncode == -9 and left
    SetArray(np.ones((4, 3, 2))).save(tmp_path / "sets", append=True)
    assert len(SetArray.load(tmp_path / "sets", verify=True)) == 4
    assert not left & set(tmp_path.glob("sets/*")) and not list(tmp_path.glob("sets/*.unfinished"))


def test_an_append_keeps_the_data_of_a_folder_that_lost_its_manifest(tmp_path):
    X, manifest = SetArray(np.ones((4, 3, 2))), tmp_path / "sksets.json"
    X.save(tmp_path)
    content = manifest.read_bytes()
    manifest.unlink()
    with pytest.raises(ValueError, match="sksets.json is missing"):
        X[:1].save(tmp_path, append=True)
    manifest.write_bytes(content)
    assert len(SetArray.load(tmp_path, verify=True)) == 4
    manifest.unlink()
    X[:1].save(tmp_path)
    assert len(SetArray.load(tmp_path, verify=True)) == 1


def test_widening_does_not_give_damaged_values_a_new_checksum(tmp_path):
    SetArray(np.ones((4, 3, 2), np.float32)).save(tmp_path)
    (block,) = tmp_path.glob("*.block0")
    block.write_bytes(bytes(block.stat().st_size))
    with pytest.raises(ValueError, match="damaged"):
        SetArray(np.full((4, 3, 2), 0.1)).save(tmp_path, append=True)
