import io

import numpy as np
import pytest
import torch
from helpers import fit, small_denoiser, toy_arrays, write_config
from PIL import Image

import diffprobe
from diffprobe.datasets import read_arrays
from diffprobe.datasets.copies import find_originals
from diffprobe.datasets.named import read_cifar10


def as_jpeg(image, quality=90):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def smooth_pictures(count):
    coarse = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([np.asarray(Image.fromarray(image).resize((32, 32), Image.Resampling.BICUBIC)) for image in coarse])


def test_copies_do_not_raise_the_accuracy_of_an_automatic_split():
    images, labels = toy_arrays(200)["train_images"], np.random.default_rng(1).integers(0, 5, 200)
    copied = {"x_train": np.concatenate([images] * 5), "y_train": np.tile(labels, 5)}
    table = diffprobe.sweep(small_denoiser(), copied, sigmas=0.1, readouts="none")
    assert table["value"][0] < 0.4 and 38 <= table["n"][0] <= 44  # the labels are random, and each image counts once


@pytest.mark.parametrize("copy", [np.copy, np.fliplr, as_jpeg])
def test_mirrored_and_recompressed_copies_stay_on_one_side(copy):
    images = smooth_pictures(100)
    data = read_arrays({"x_train": np.concatenate([images, list(map(copy, images))]), "y_train": np.arange(200) % 2})
    assert len(data.test) == 20 and not set((data.test.index % 100).tolist()) & set((data.train.index % 100).tolist())


def test_copies_of_vectors_are_found_across_blocks():
    x = np.random.default_rng(0).normal(size=(3000, 5))
    data = read_arrays({"x_train": np.concatenate([x, x[::-1]])})
    assert torch.equal(data.train.groups, torch.cat([torch.arange(3000), torch.arange(3000).flip(0)]))


def test_a_few_copies_are_left_out_of_the_test_split_and_many_are_refused():
    arrays = toy_arrays()
    arrays["test_images"][:3] = arrays["train_images"][:3]
    data = read_arrays(arrays)
    assert data.test.index.tolist() == list(range(3, 23)) and "3 test samples that are copies" in data.description()
    arrays |= {"test_images": arrays["train_images"], "test_labels": arrays["train_labels"]}
    with pytest.raises(diffprobe.InputError, match="61 of the 61 test samples"):
        read_arrays(arrays)
    assert len(read_arrays(arrays, keep_copies=True).test) == 61


def test_one_copy_does_not_move_the_automatic_split():
    arrays = {key: value for key, value in toy_arrays(200).items() if "train" in key}
    before = read_arrays(arrays)
    arrays["train_images"][before.test.index[0]] = arrays["train_images"][
        before.train.take(before.train.targets == before.test.targets[0]).index[0]
    ]
    after = read_arrays(arrays)
    assert torch.equal(after.train.index, before.train.index) and torch.equal(after.test.index, before.test.index[1:])


def test_a_class_of_nearly_equal_images_holds_no_copies():
    labels = np.arange(120) % 3
    images = 0.9 * smooth_pictures(3)[labels] + np.random.default_rng(0).integers(0, 8, (120, 32, 32, 3))
    data = read_arrays({"x_train": images.astype(np.uint8), "y_train": labels})
    assert (len(data.train), len(data.test), data.left_out) == (96, 24, [])


def test_different_photographs_are_no_copies(real_data):
    train = read_cifar10(str(real_data("cifar-10-batches-py"))).train.take(slice(10000))
    assert len(find_originals(train).unique()) == 10000


def test_test_images_that_a_run_was_trained_on_are_left_out_or_refused(cli):
    arrays = toy_arrays()
    write_config(changes={"trainer.max_epochs": 1, "probe": None, "csnr": None})
    np.savez("labelled.npz", **arrays)
    np.savez("toy.npz", x_train=np.concatenate([arrays["train_images"], arrays["test_images"][:5]]))
    assert "5 test or validation samples that are in toy" in fit(cli, "--data.probe_data=labelled.npz")
    assert [diffprobe.sweep("run", data, sigmas=0.1)["n"][0] for data in (None, "labelled.npz", arrays)] == [18] * 3
    part = {"x_train": arrays["train_images"], "y_train": arrays["train_labels"]}
    with pytest.raises(diffprobe.InputError, match="13 of the 13 test samples of arrays are in toy"):
        diffprobe.sweep("run", part, sigmas=0.1)
    assert diffprobe.sweep("run", part, sigmas=0.1, data_args={"keep_copies": True})["n"][0] == 13
