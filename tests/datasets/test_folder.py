from pathlib import Path

import numpy as np
import pytest
from helpers import save_picture
from PIL import Image

from diffprobe import InputError
from diffprobe.datamodules import ImageFolder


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
        save_picture(f"set/{path}.png", side=4)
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
