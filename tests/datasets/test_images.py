import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import save_picture
from PIL import Image

from diffprobe import InputError
from diffprobe.datamodules import ImageFolder

SHADES = np.random.default_rng(0).integers(0, 256, (6, 8, 8)) / 255


def saved(values, suffix):
    Path("set").mkdir()
    for number, image in enumerate(values):
        Image.fromarray(image).save(f"set/{number}{suffix}")


def shades(**arguments):
    return (ImageFolder("set", channels=1, **arguments).splits.train.samples()[:, 0] + 1) / 2


@pytest.mark.parametrize(
    ("white", "dtype", "suffix"),
    [(65535, np.uint16, ".png"), (255, np.uint16, ".png"), (255, np.int32, ".tif"), (1, np.float32, ".tif")],
)
def test_a_clear_range_is_inferred(white, dtype, suffix):
    saved((SHADES * white + (white > 1) / 2).astype(dtype), suffix)
    np.testing.assert_allclose(shades(), SHADES, atol=1e-6)


def test_masks_of_0_and_1_are_black_and_white():
    saved(SHADES.round().astype(np.uint8), ".png")
    np.testing.assert_allclose(shades(), SHADES.round())


@pytest.mark.parametrize(
    ("black", "white", "dtype", "suffix"),
    [
        (0, 4095, np.uint16, ".png"),
        (0, 1023, np.int32, ".tif"),
        (-1000, 3000, np.int32, ".tif"),
        (0, 3, np.uint8, ".png"),
    ],
)
def test_an_unclear_range_is_refused_until_it_is_given(black, white, dtype, suffix):
    values = (black + SHADES * (white - black)).round()
    saved(values.astype(dtype), suffix)
    with pytest.raises(InputError, match=rf"value_range: \[{black}, {white}\]"):
        shades()
    np.testing.assert_allclose(
        shades(value_range=[black, white]), (values - black) / (white - black), atol=0.5 / 255 + 1e-6
    )


@pytest.mark.parametrize("count", [3, 200])
def test_all_damaged_images_of_all_splits_are_named_at_once(count):
    names = [f"{('train', 'test')[n % 2]}/a/photo{n}.png" for n in range(count)]
    for name in [*names, "train/a/whole.png"]:
        save_picture(f"set/{name}")
    for name in names:
        Path("set", name).write_bytes(Path("set", name).read_bytes()[: 60 * (len(name) % 2)])
    with pytest.raises(InputError, match=f"cannot read {count} of the images") as error:
        shades()
    text = str(error.value)
    assert len(text) < 600
    if found := re.search("all are listed in (.*)", text):
        text = Path(found[1]).read_text()
    assert all(name in text for name in names)


def test_a_zeroed_store_is_decoded_again():
    saved((SHADES * 255).astype(np.uint8), ".png")
    expected = shades()
    (store,) = Path(".cache/images").iterdir()
    store.write_bytes(store.read_bytes()[:200].ljust(store.stat().st_size, b"\0"))
    assert torch.equal(shades(), expected)
