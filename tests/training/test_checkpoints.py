import errno
import os

import numpy as np
import pytest
from skorch.callbacks import Callback

from sksets import DataWarning
from tests.small import classifier, output, two_classes

X, Y = two_classes(40)
V, W = two_classes(20, seed=1)


class Interrupt(Callback):
    def on_epoch_begin(self, net, **kwargs):
        if len(net.history) == 3:
            raise MemoryError


@pytest.fixture
def interrupted(tmp_path):
    """An estimator, whose fit on X with V for validation has left a checkpoint of two epochs."""
    model = classifier(checkpoint_dir=tmp_path, callbacks=[Interrupt()], verbose=1)
    with pytest.raises(MemoryError):
        model.fit(X, Y, X_val=V, y_val=W)
    return model.set_params(callbacks=None)


def test_a_checkpoint_serves_only_the_same_validation_sets(interrupted, capsys):
    def epochs_run(X_val, y_val):
        capsys.readouterr()
        interrupted.fit(X, Y, X_val=X_val, y_val=y_val)
        return len(capsys.readouterr().out.splitlines())

    assert epochs_run(V, W[::-1]) == epochs_run(two_classes(20, seed=2)[0], W) == 3
    assert epochs_run(V, W) == 1


@pytest.mark.parametrize("damage", ["a bit", "the end", "everything"])
def test_a_damaged_checkpoint_is_named(interrupted, tmp_path, damage):
    (file,) = tmp_path.iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= damage == "a bit"
    file.write_bytes(content[: {"a bit": None, "the end": -40, "everything": 0}[damage]])
    with pytest.raises(ValueError, match=f"{file.name} is damaged. Delete it"):
        interrupted.fit(X, Y, X_val=V, y_val=W)


def test_a_full_disk_is_named_and_the_last_checkpoint_stays(interrupted, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        interrupted.fit(X, Y, X_val=V, y_val=W)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_fixed_seed_is_announced(tmp_path):
    model = classifier(checkpoint_dir=tmp_path, random_state=None)
    with pytest.warns(DataWarning, match="checkpoint_dir fixes the seed"):
        first, second = (output(model.fit(X, Y), X) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_shared_generator_advances():
    def two_fits():
        shared = np.random.RandomState(0)
        return [output(classifier(random_state=shared).fit(X, Y), X) for _ in range(2)]

    first, second = two_fits()
    assert np.abs(first - second).max() > 1e-6
    np.testing.assert_array_equal(two_fits(), [first, second])
