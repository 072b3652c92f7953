import zipfile

import numpy as np
import pytest
from helpers import small_denoiser, toy_arrays

import diffprobe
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


SHORT = {"train_labels": np.arange(9) % 3, "test_labels": np.arange(9) % 3}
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
    data = read_arrays(
        {"x_train": np.random.default_rng(0).integers(0, 256, (50, 6, 7), np.uint8), "y_train": np.arange(50) % 2}
    )
    assert (data.train.shape, len(data.train), len(data.test)) == ((1, 6, 7), 40, 10)
    assert not set(data.train.index.tolist()) & set(data.test.index.tolist())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_images": np.random.default_rng(0).normal(size=(61, 8, 8, 3))}, "not clearly"),
        ({"test_images": np.full((23, 8, 8, 3), 0.7)}, "different ranges"),
        ({"train_images": np.full((61, 8, 8, 3), np.nan)}, "NaN"),
        ({key: np.full((9, 8, 8), 16, np.uint8) for key in ("train_images", "test_images")} | SHORT, r"\[0, 31\]"),
        ({"val_images": np.zeros((3, 8, 8, 3), np.uint8)}, "both its samples and its labels"),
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


@pytest.mark.parametrize(
    "keys", [("x_val", "y_val"), ("X_valid", "y_valid"), ("validation_images", "validation_labels")]
)
def test_a_validation_split_chooses_or_else_is_the_test_split(keys):
    arrays = toy_arrays(61, 40)
    extra = dict(zip(keys, (arrays["test_images"][23:], arrays["test_labels"][23:]), strict=True))
    train = {key: arrays[key] for key in ("train_images", "train_labels")}
    three = read_arrays(train | extra | {key: arrays[key][:23] for key in ("test_images", "test_labels")})
    two = read_arrays(train | extra)
    assert [len(split) for split in (three.train, three.validation, three.test, two.train, two.test)] == [
        61,
        17,
        23,
        61,
        17,
    ]


@pytest.mark.parametrize("blank", [-1, -100])
def test_samples_with_no_label_train_the_denoiser_and_not_the_probe(blank):
    arrays = toy_arrays()
    arrays["train_labels"][:10] = arrays["test_labels"][:2] = blank
    data = read_arrays(arrays)
    assert (data.classes, len(data.train), len(data.test), len(data.seen)) == (["0", "1", "2"], 51, 21, 61)
    assert "10 train samples with no label" in data.description()


def test_minus_one_is_a_class_as_the_opposite_of_one():
    arrays = toy_arrays(classes=2)
    data = read_arrays(arrays | {key: 2 * arrays[key] - 1 for key in ("train_labels", "test_labels")})
    assert data.classes == ["-1", "1"] and len(data.train) == 61


def test_masks_of_0_and_1_are_black_and_white():
    masks = np.random.default_rng(0).integers(0, 2, (20, 8, 8), np.uint8)
    assert np.array_equal(read_arrays({"x_train": masks}).train.samples()[:, 0], 2.0 * masks - 1)


def test_several_labels_a_sample_stop_only_what_needs_classes():
    arrays = toy_arrays()
    arrays |= {f"{role}_labels": np.ones((count, 4)) for role, count in (("train", 61), ("test", 23))}
    assert len(diffprobe.sweep(small_denoiser(), arrays, sigmas=0.1, metrics="icr")) == 1
    with pytest.raises(InputError, match=r"needs labels.*shape \(61, 4\)"):
        diffprobe.sweep(small_denoiser(), arrays, sigmas=0.1)


def test_grey_arrays_serve_a_colour_model():
    arrays, denoiser = toy_arrays(), small_denoiser()
    grey = arrays | {key: arrays[key][..., 0] for key in ("train_images", "test_images")}
    tripled = arrays | {key: arrays[key][..., [0, 0, 0]] for key in ("train_images", "test_images")}
    found, expected = (diffprobe.sweep(denoiser, data, sigmas=0.1, metrics=["csnr", "icr"]) for data in (grey, tripled))
    assert found["value"].tolist() == expected["value"].tolist()
