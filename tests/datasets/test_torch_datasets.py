import pytest
import torch
from helpers import save_picture, small_denoiser, toy_arrays, toy_images
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

import diffprobe
from diffprobe.datasets import open_data, read_arrays


def test_datasets_by_split_are_the_same_as_their_arrays():
    arrays = toy_arrays()
    given = {
        role: TensorDataset(toy_images(arrays, role), torch.tensor(arrays[f"{role}_labels"]))
        for role in ("train", "test")
    }
    found, expected = open_data(given, small_denoiser()), read_arrays(arrays)
    assert (found.train.identity, found.test.identity) == (expected.train.identity, expected.test.identity)
    assert len(diffprobe.sweep(small_denoiser(), given["train"], sigmas=0.1)) == 1
    with pytest.raises(diffprobe.InputError, match="give its `dataset`"):
        open_data(DataLoader(given["train"]), small_denoiser())


def test_torchvisions_image_folder_is_the_same_as_the_folder():
    for number in range(20):
        save_picture(f"set/{'ab'[number % 2]}/{number:02d}.png", number % 2, side=9 + number)
    model = small_denoiser()
    found, expected = open_data(datasets.ImageFolder("set"), model), open_data("set", model)
    assert (found.classes, found.train.identity) == (expected.classes, expected.train.identity)
    normalise = transforms.Compose([transforms.Resize(8), transforms.ToTensor(), transforms.Normalize(0.45, 0.22)])
    with pytest.raises(diffprobe.InputError, match="not clearly"):
        open_data(datasets.ImageFolder("set", normalise), model)


def test_a_subset_keeps_its_classes_and_must_share_them_with_the_test_set():
    for number in range(30):
        save_picture(f"train/{'abc'[number % 3]}/{number}.png", number % 3)
        save_picture(f"test/{'bc'[number % 2]}/{number}.png", 1 + number % 2)
    train = Subset(datasets.ImageFolder("train"), range(0, 30, 2))
    assert open_data(train, small_denoiser()).classes == ["a", "b", "c"]
    with pytest.raises(diffprobe.InputError, match="different `classes`"):
        open_data({"train": train, "test": datasets.ImageFolder("test")}, small_denoiser())
