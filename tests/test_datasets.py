import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import toy_arrays
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from diffprobe import InputError
from diffprobe.datamodules import CIFAR100, Arrays, ImageFolder, MoLRG
from diffprobe.datamodules.batches import TrainingBatches
from diffprobe.datasets import read_arrays
from diffprobe.evaluation.data import whole
from diffprobe.randomness import share

IMAGES = {
    "channels first": lambda x: x.transpose(0, 3, 1, 2),
    "0 to 1": lambda x: x / 255,
    "-1 to 1": lambda x: (x / 127.5 - 1).astype(np.float32),
    "0 to 255": lambda x: x.astype(np.float32),
    "int64": lambda x: x.astype(np.int64),
    "16 bits": lambda x: x.astype(np.uint16) * 257,
    "opaque alpha": lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], -1),
}
LABELS = {
    "column": lambda y: y[:, None],
    "gaps": lambda y: 10 * y + 5,
    "strings": lambda y: np.array(["ant", "bee", "éléphant"])[y],
    "floats": lambda y: y.astype(float),
    "one-hot": lambda y: np.eye(3)[y],
}


@pytest.mark.parametrize("variant", [*IMAGES, *LABELS])
def test_arrays_as_people_save_them(variant):
    clean, change = toy_arrays(), {"images": IMAGES.get(variant), "labels": LABELS.get(variant)}
    np.savez("data.npz", **{key: (change[key.split("_")[1]] or np.asarray)(value) for key, value in clean.items()})
    found, expected = Arrays("data.npz").splits, read_arrays(clean)
    assert (found.train.identity, found.test.identity) == (expected.train.identity, expected.test.identity)


def test_greyscale_with_keras_names_and_no_test_split():
    data = read_arrays({"x_train": np.zeros((50, 6, 7), np.uint8), "y_train": np.arange(50) % 2})
    assert (data.train.shape, len(data.train), len(data.test)) == ((1, 6, 7), 40, 10)
    assert not set(data.train.index.tolist()) & set(data.test.index.tolist())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_images": np.random.default_rng(0).normal(size=(61, 8, 8, 3))}, "not clearly"),
        ({"test_images": np.full((23, 8, 8, 3), 0.7)}, "different ranges"),
        ({"train_images": np.full((61, 8, 8, 3), np.nan)}, "NaN"),
        ({"train_labels": np.zeros(60)}, "61 samples"),
        ({"train_labels": np.array([None] * 61)}, "Object arrays"),
        ({"test_labels": np.full(23, 9)}, "no training samples"),
        ({"train_images": np.zeros((61, 3, 8, 3), np.uint8)}, "which axis"),
        ({"train_images": np.zeros((61, 1, 2049), np.uint8)}, "limit is 2048"),
    ],
)
def test_bad_arrays_name_the_file_and_the_cause(changes, message):
    np.savez("bad.npz", **toy_arrays() | changes)
    with pytest.raises(InputError, match=message) as error:
        _ = Arrays("bad.npz").splits
    assert "bad" in str(error.value)


def test_an_oversized_archive_is_refused_unread():
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x_train.npy", b"")
        archive.filelist[0].file_size = 2**40
    with pytest.raises(InputError, match="limit is 16"):
        _ = Arrays("huge.npz").splits


def save(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def test_a_folder_as_people_keep_it():
    rng, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    for name in ("a b", "été"):
        colour, grey = (
            Image.fromarray(rng.integers(0, 255, (12, 16, 3), np.uint8)),
            Image.fromarray(rng.integers(0, 255, (20, 9), np.uint8)),
        )
        hidden, shown = np.array(colour.convert("RGBA")), np.array(colour)
        hidden[:6, :, 3], shown[:6] = 0, 255
        variants = [
            (colour, colour, ".BMP", {}),
            (colour, colour.rotate(90, expand=True), ".PNG", {"exif": exif}),
            (colour, colour.convert("CMYK"), ".tif", {}),
            (Image.fromarray(shown), Image.fromarray(hidden), ".png", {}),
            (grey, Image.fromarray(np.array(grey, np.uint16) * 257), ".png", {}),
            (grey, grey, ".webp", {"lossless": True}),
            (colour.quantize(16), colour.quantize(16), ".gif", {}),
        ]
        for index, (clean, messy, suffix, options) in enumerate(variants):
            save(clean.convert("RGB"), f"clean/{name}/{index}.png")
            save(messy, f"my photos/{name}/{index}{suffix}", **options)
        for junk in ("._0.jpg", "Thumbs.db", "notes.txt"):
            Path("my photos", name, junk).write_bytes(b"junk")
    save(colour, "my photos/.ipynb_checkpoints/0.png")
    found, expected = (ImageFolder(path, resolution=8).splits for path in ("my photos", "clean"))
    assert found.classes == ["a b", "été"]
    assert (found.train.identity, found.test.identity) == (expected.train.identity, expected.test.identity)


def test_split_folders_edits_and_broken_files():
    for path in ("train/a/0", "train/b/0", "train/b/1", "val/b/0"):
        save(Image.new("RGB", (4, 4)), f"set/{path}.png")
    data = ImageFolder("set").splits
    assert (data.train.targets.tolist(), data.test.targets.tolist()) == ([0, 1, 1], [1])
    save(Image.new("RGB", (4, 4), "white"), "set/train/a/0.png")
    assert ImageFolder("set").splits.train.samples()[0].min() == 1
    Path("set/train/a/cut.png").write_bytes(Path("set/train/a/0.png").read_bytes()[:45])
    with pytest.raises(InputError, match=r"cut\.png"):
        _ = ImageFolder("set").splits
    save(Image.new("RGB", (4, 4)), "set/train/loose.png")
    with pytest.raises(InputError, match=r"loose\.png"):
        _ = ImageFolder("set").splits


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


@given(st.integers(1, 20), st.integers(1, 4), st.integers(0, 50))
def test_a_batch_is_the_same_however_it_is_cut(size, parts, step):
    split = whole("train", torch.randn(size, 1, 2, 2), torch.arange(size))
    batches = TrainingBatches(split, 12, 5, True, 0, lambda: step)
    pieces = [batches.batch(step, share(12, part, parts))[0] for part in range(parts)]
    assert torch.equal(torch.cat(pieces), batches.batch(step, slice(0, 12))[0])
    seen = torch.cat([batches.batch(index, slice(0, 12))[1] for index in range(size)])
    assert seen.bincount().tolist() == [12] * size
