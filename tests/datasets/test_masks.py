from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import toy_arrays, toy_scenes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from diffprobe import InputError
from diffprobe.datasets import DataSpec, read_arrays

STRIPES = np.arange(16).reshape(1, 16).repeat(8, 0) // 4  # four upright stripes


def save(path, pixels, mode=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(pixels))
    if mode == "P":
        image.putpalette(np.random.default_rng(0).integers(0, 255, 768).astype(np.uint8).tobytes())
    image.save(path, **options)


def write_folder(as_mask=np.uint8, image="{role}/images/{name}.png", mask="{role}/masks/{name}.png", mode=None):
    rng = np.random.default_rng(0)
    for role in ("train", "test"):
        for name in range(5):
            save("data/" + image.format(role=role, name=name), rng.integers(0, 255, (8, 16, 3), np.uint8))
            save("data/" + mask.format(role=role, name=name), as_mask(STRIPES), mode)


def read(resolution=None, **arguments):
    return DataSpec("folder", {"path": "data"} | arguments, resolution).open()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "0 1 2 3"),
        ({"mode": "P"}, "0 1 2 3"),
        ({"as_mask": lambda mask: np.uint16(1000 * mask)}, "0 1000 2000 3000"),
        ({"as_mask": lambda mask: np.uint8(mask)[..., None].repeat(3, 2)}, "0 1 2 3"),
        ({"as_mask": lambda mask: np.uint8(mask[..., None] * [64, 0, 1])}, "0 #400001 #800002 #c00003"),
        ({"image": "images/{role}/{name}.jpg", "mask": "annotations/{role}/{name}_mask.png"}, "0 1 2 3"),
        ({"image": "images/{role}/Images/{name}.jpg", "mask": "images/{role}/Masks/{name}.PNG"}, "0 1 2 3"),
    ],
)
def test_masks_as_people_save_them(options, names):
    write_folder(**options)
    for data in (read(), read()):  # the second comes from the cache
        assert (len(data.train), len(data.test), data.classes, data.mask_classes) == (5, 5, (), names.split())
        assert (data.test.masks_of(slice(None)).numpy() == STRIPES).all() and (data.train.targets == -1).all()


def test_class_names_and_ignored_values():
    write_folder(lambda mask: np.uint8(np.where(mask == 3, 255, mask)))
    Path("data/classes.txt").write_bytes("\ufeffsky\r\nstraße \r\ncar\r\n\r\n".encode())
    assert read().mask_classes == ["sky", "straße", "car"] and read().train.masks[0, 0, ::4].tolist() == [0, 1, 2, 255]
    assert read(ignore=[0, 255]).train.masks[0, 0, ::4].tolist() == [255, 0, 1, 255]
    Path("data/classes.txt").write_text("wall\nfloor\n")
    assert read(ignore=[0, 255]).mask_classes == ["wall", "floor"]
    with pytest.raises(InputError, match="names 2 classes, but its masks also hold 2, 255"):
        read(ignore=None)


def assert_cropped_alike(split):
    """Each image's red is 60 times its class, so the two must agree away from the stripes' edges."""
    masks = split.masks_of(slice(None))
    red = torch.nn.functional.interpolate(split.storage[split.index, :1].float(), masks.shape[1:])[:, 0]
    assert ((red / 60).round() == masks).float().mean() > 0.8


def scene(height, width, scale):
    rows, columns = np.ogrid[: height * scale, : width * scale]
    return np.uint8(2 * (rows > 0.4 * height * scale) + (columns > 0.4 * width * scale))


@given(
    st.sampled_from([(48, 96), (96, 48), (60, 60)]), st.sampled_from([(32, 32), (24, 48), (60, 30)]), st.integers(1, 3)
)
def test_arrays_are_cropped_with_their_masks(own_size, size, scale):
    images = np.random.default_rng(0).integers(0, 255, (6, *own_size, 3), np.uint8)
    images[..., 0] = 60 * scene(*own_size, 1)
    data = read_arrays({"images": images, "masks": np.stack([scene(*own_size, scale)] * 6)})
    split = DataSpec("npz", resolution=size).arrange(data).train
    assert split.masks.shape[1] * size[1] == split.masks.shape[2] * size[0]
    assert_cropped_alike(split)


def test_files_of_any_size_and_orientation_are_cropped_with_their_masks():
    turned = Image.Exif()
    turned[274] = 6
    for name, (height, width, scale) in enumerate([(48, 120, 1), (120, 48, 2), (60, 60, 1), (48, 120, 3), (40, 90, 1)]):
        image = np.random.default_rng(name).integers(0, 255, (height, width, 3), np.uint8)
        image[..., 0] = 60 * scene(height, width, 1)
        options = {"exif": turned} if name == 3 else {}
        save(f"data/images/{name}.png", np.rot90(image) if options else image, **options)
        save(f"data/masks/{name}.png", scene(height, width, scale))
    data = read(resolution=32)
    assert (len(data.train), len(data.test), data.train.masks.shape[1:]) == (4, 1, (60, 60))
    for row in range(5):
        assert_cropped_alike(replace(data.train, index=torch.tensor([row])))


def test_images_without_a_mask_serve_the_denoiser_alone_and_the_test_split_stays_unseen():
    write_folder(image="images/{role}{name}.png", mask="masks/{role}{name}.png")
    for name in range(5):
        Path(f"data/masks/test{name}.png").unlink()
    data = read()
    assert (len(data.train), len(data.test), len(data.seen)) == (4, 1, 9)
    assert not torch.isin(data.test.index, data.seen.index).any()
    assert len(read(labels="none").seen) == 10


def test_another_mask_makes_other_data():
    write_folder()
    before = read().train.identity
    save("data/train/masks/0.png", np.uint8(STRIPES[:, ::-1]))
    assert read().train.identity != before


@pytest.mark.parametrize(
    ("path", "pixels", "message"),
    [
        ("train/masks/9.png", STRIPES, r"no image of their name: train/masks/9\.png"),
        ("train/masks/0.bmp", STRIPES, "has two masks"),
        ("train/images/0.jpg", STRIPES, "could belong to"),
        ("train/masks/0.png", STRIPES.T, "turn the mask"),
        ("train/masks/0.png", np.arange(384).reshape(1, 384, 1) // [1, 2, 256], "different values"),
    ],
)
def test_what_is_ambiguous_is_refused(path, pixels, message):
    write_folder()
    save(f"data/{path}", np.uint8(pixels))
    with pytest.raises(InputError, match=message):
        read()


def test_lossy_masks_are_refused():
    write_folder(mask="{role}/masks/{name}.jpg")
    with pytest.raises(InputError, match="is a JPEG"):
        read()


def test_masks_in_arrays():
    arrays = toy_scenes()
    expected = read_arrays(arrays).test.masks
    as_labels = {key.replace("masks", "labels"): value for key, value in arrays.items()}
    signed = {key: np.where(value == 255, -1.0, value)[:, None] for key, value in arrays.items() if "masks" in key}
    for other in (as_labels, arrays | signed):
        assert torch.equal(read_arrays(other).test.masks, expected)
    both = read_arrays(toy_arrays(24, 12) | arrays | {"mask_classes": np.array(["a", "b", "c"])})
    assert (both.classes, both.mask_classes) == (["0", "1", "2"], ["a", "b", "c"])
    assert not read_arrays(toy_arrays() | {"train_mask": np.ones(61, bool)}).mask_classes
    with pytest.raises(InputError, match="each split needs one array of masks"):
        read_arrays({key: value for key, value in arrays.items() if key != "test_masks"})
    with pytest.raises(InputError, match=r"must be \(12, H, W\)"):
        read_arrays(arrays | {"test_masks": arrays["test_masks"][:5]})
