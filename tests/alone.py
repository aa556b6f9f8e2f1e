"""Letting one part of the default model predict alone, so that no other can hide its faults."""

import torch

from sksets._paths import PATHS
from sksets._training import Trainer


def only_paths(monkeypatch, *names):
    """Fits try no other paths than these."""
    for name, path in PATHS.items():
        if name not in names:
            monkeypatch.setattr(path, "seconds", lambda problem: None)


def path_alone(monkeypatch, name):
    """Fits try only this path, and their networks give zero."""

    @torch.no_grad()
    def silence(trainer, *_):
        for weight in trainer.net.module_.network.output.parameters():
            weight.zero_()

    only_paths(monkeypatch, name)
    monkeypatch.setattr(Trainer, "train", silence)
