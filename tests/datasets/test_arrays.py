import zipfile

import numpy as np
import pytest
from helpers import toy_arrays

from diffprobe import InputError
from diffprobe.datamodules import Arrays
from diffprobe.datasets import read_arrays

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
