import errno
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import save_picture, small_denoiser

import diffprobe
from diffprobe import cache_files


def no_space(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("trouble", ["it cannot be made", "it is full"])
def test_an_unusable_cache_changes_no_result(trouble, monkeypatch):
    for number in range(30):
        save_picture(f"set/{number % 3}/{number}.png", number % 3)
    denoiser, options = small_denoiser(), {"sigmas": 0.1, "metrics": ["probe_accuracy", "csnr"]}
    expected = diffprobe.sweep(denoiser, "set", **options)
    monkeypatch.setattr(cache_files, "_MOST_BYTES_IN_MEMORY", 1)
    monkeypatch.setenv("DIFFPROBE_CACHE", "other/cache")
    if trouble == "it is full":
        monkeypatch.setattr(np, "save", no_space)
        monkeypatch.setattr(tempfile, "TemporaryFile", no_space)
    else:
        Path("other").write_text("a file")
    assert diffprobe.sweep(denoiser, "set", "out", **options)["value"].equals(expected["value"])
    assert not list(Path().glob("other/**/*.npy"))


def test_a_large_array_lies_on_disk_unless_the_disk_refuses_it(monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(cache_files, "_MOST_BYTES_IN_MEMORY", 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert isinstance(cache_files.scratch_array((2**20,), np.float32), np.memmap)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        array = cache_files.scratch_array((2**20,), np.float32)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not isinstance(array, np.memmap) and array.shape == (2**20,)
