import pickle
from pathlib import Path

import numpy as np
import pytest

from diffprobe.datamodules import CIFAR100, MoLRG
from diffprobe.datasets import DataSpec


@pytest.mark.parametrize(("labels", "expected"), [("fine", [0, 1, 2, 3]), ("coarse", [0, 0, 1, 1])])
def test_cifar100_labels(monkeypatch, labels, expected):
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *arguments: True)
    entries = {"data": np.zeros((4, 3072), np.uint8), "fine_labels": [0, 1, 2, 3], "coarse_labels": [0, 0, 1, 1]}
    meta = {"fine_label_names": list("abcd"), "coarse_label_names": list("xy")}
    Path("cifar-100-python").mkdir()
    for name, content in (("train", entries), ("test", entries), ("meta", meta)):
        Path("cifar-100-python", name).write_bytes(pickle.dumps(content))
    assert CIFAR100(".", labels).splits.test.targets.tolist() == expected


def test_a_subset_leaves_the_probes_data_alone():
    small, full = MoLRG(subset_size=64).splits, MoLRG().splits
    assert (len(small.seen), small.train.identity) == (64, full.train.identity)
    assert len(full.test.samples().unique(dim=0)) == 5 * 6000


@pytest.mark.slow
def test_flowers_are_torchvisions(real_data):
    from torchvision.datasets import Flowers102

    root = real_data("flowers-102")
    data = DataSpec("flowers102").open()
    expected = [Flowers102(root, split) for split in ("train", "val", "test")]
    assert (len(data.train), len(data.test)) == (2040, 6149)
    for split, row, (image, label) in [(data.train, 1030, expected[1][10]), (data.test, 6000, expected[2][6000])]:
        assert split.targets[row] == label and np.array_equal(split.storage[row].permute(1, 2, 0), image)
