import os
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import randomised, results, small_denoiser, toy_arrays, toy_images
from torch import nn

import diffprobe
from diffprobe import Readout
from diffprobe.runtime.cache import CacheKey, FeatureCache


def test_the_cache_follows_weights_data_and_seed(passes):
    denoiser, arrays, options = small_denoiser(), toy_arrays(), {"sigmas": [0.3], "inputs": ["noisy"]}

    def cost(**changes):
        passes.clear()
        diffprobe.sweep(denoiser, arrays, **options | changes)
        return sum(passes)

    assert [cost(), cost(), cost(metrics=["knn_accuracy"]), cost(seed=1)] == [84, 0, 0, 84]
    arrays["test_images"][5, 0, 0, 0] += 1
    assert cost() == 23
    randomised(denoiser, 1e-4)
    assert cost() == 84
    for path in Path(".cache/features").iterdir():
        path.write_bytes(path.read_bytes()[:200])
    assert cost() == 84


def test_the_cache_notices_a_change_in_user_code():
    class Own(nn.Module):
        power = 1

        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2d(3, 3, 1)

        def forward(self, x, c_noise):
            return self.layer(x**self.power)

    denoiser = diffprobe.wrap(Own(), (3, 8, 8), "edm")
    before = diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])
    Own.power = 0
    assert diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])["value"][0] < 0.4 < before["value"][0]


def test_trimming_deletes_the_least_recently_used_arrays_and_abandoned_writes(monkeypatch):
    monkeypatch.setenv("DIFFPROBE_CACHE_GB", "9e-6")  # two arrays of 4,132 bytes
    cache = FeatureCache()
    keys = [CacheKey("model", "samples", "tap", sigma, "clean", None, None, False, "cpu") for sigma in range(4)]
    for key in keys[:3]:
        cache.put(key, torch.full((1000,), float(key.sigma)))
        for path in cache.folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 100))
    cache.put(keys[3], torch.zeros(3000))  # larger than the whole cache
    for name, age in ((".old.partial", 4000), (".running.partial", 10)):
        (cache.folder / name).write_bytes(bytes(20000))
        os.utime(cache.folder / name, (0, time.time() - age))
    assert cache.get(keys[0])[0] == 0
    cache.trim()
    assert [cache.get(key) is not None for key in keys] == [True, False, True, False]
    assert [path.name for path in cache.folder.glob("*.partial")] == [".running.partial"]


def test_a_sweep_keeps_the_cache_within_its_limit(monkeypatch):
    monkeypatch.setenv("DIFFPROBE_CACHE_GB", "1e-5")
    diffprobe.sweep(small_denoiser(), toy_arrays(), sigmas=[0.1, 0.2, 0.3, 0.4])
    assert 5000 < sum(path.stat().st_size for path in Path(".cache/features").iterdir()) <= 10000


def test_each_tap_is_cached_alone_and_an_edited_readout_is_noticed(passes):
    denoiser = small_denoiser()

    def run(*readouts):
        passes.clear()
        table = diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=0.3, readouts=readouts)
        return sum(size for size in passes if size > 2), table["value"].iloc[-1]

    assert [run("mean", "max")[0], run("none")[0]] == [84, 84]
    pooling, blind = Readout("mine", lambda x: x.mean((2, 3))), Readout("mine", lambda x: 0 * x.mean((2, 3)))
    first, again, edited = run(pooling), run(pooling), run(blind)
    assert [first[0], again[0], edited[0]] == [84, 0, 84]
    assert edited[1] < 0.4 < first[1] == again[1]
    assert results("out")["readout"].tolist().count("mine") == 1


def accuracy(denoiser, **options):
    return diffprobe.sweep(denoiser, toy_arrays(), **{"sigmas": 0.5} | options)["value"].iloc[-1]


def blind(layer, inputs, output):
    return 0 * output


def bottleneck_of(denoiser):
    return denoiser.network.get_submodule(denoiser.bottleneck)


def first_norm_of(denoiser):
    return next(layer for layer in denoiser.modules() if isinstance(layer, nn.GroupNorm))


CHANGES = {
    "a hook": lambda model: bottleneck_of(model).register_forward_hook(blind),
    "a hook on a layer that inference replaces": lambda model: first_norm_of(model).register_forward_hook(blind),
    "a pre-hook": lambda model: model.network.register_forward_pre_hook(lambda layer, x: (0 * x[0], *x[1:])),
    "a patched forward": lambda model: setattr(first_norm_of(model), "forward", lambda x: x.flip(1)),
    "a setting": lambda model: setattr(first_norm_of(model), "eps", 10.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_shipped_network_that_was_changed_gets_no_stale_features(change):
    def features(**options):
        diffprobe.sweep(denoiser, toy_arrays(), sigmas=0.5, export=True, precision=32, **options)
        return np.load(next(Path(options["out"], "features").iterdir()))["test_features"]

    denoiser = small_denoiser()
    before = features(out="before")
    CHANGES[change](denoiser)
    truth = denoiser.features(toy_images(toy_arrays()), 0.5)[denoiser.bottleneck]
    assert not np.allclose(before, truth, atol=1e-4)
    np.testing.assert_allclose(features(out="after"), truth, atol=1e-4)
    with pytest.raises(diffprobe.InputError, match="holds other results"):
        features(out="before")


def test_user_code_that_changes_at_one_level_only_is_noticed():
    class Own(nn.Module):
        is_broken = False

        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2d(3, 3, 1)

        def forward(self, x, c_noise):
            return self.layer(0 * x if self.is_broken and abs(float(c_noise[0]) + 0.17) < 0.01 else x)  # sigma 0.5

    denoiser = diffprobe.wrap(Own(), (3, 8, 8), "edm")
    assert accuracy(denoiser, out="out") > 0.8
    Own.is_broken = True
    assert accuracy(denoiser) < 0.4
    with pytest.raises(diffprobe.InputError, match=r"its output at sigma 0\.5"):
        accuracy(denoiser, out="out", sigmas=3)  # the folder's other rows would be stale


@pytest.mark.parametrize("start", [0, 128, 400, -4])
def test_a_partly_zeroed_file_is_not_trusted(start):
    denoiser = small_denoiser()
    expected = accuracy(denoiser, metrics="csnr")
    for path in Path(".cache/features").iterdir():
        content = path.read_bytes()
        path.write_bytes(content[:start].ljust(len(content), b"\0"))
    assert accuracy(denoiser, metrics="csnr") == expected
