from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import fit, results, small_denoiser, toy_arrays, toy_images, toy_scenes, write_config
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F
from torchmetrics.functional.classification import multiclass_jaccard_index

import diffprobe
from diffprobe import InputError
from diffprobe.datasets import read_arrays
from diffprobe.metrics.iou import class_iou, mean_iou, overlaps
from diffprobe.metrics.pixel_probe import PixelProbe, features_at, sample_pixels

SEGMENT = {"metrics": "segmentation_miou", "sigmas": 0.1}


@given(st.integers(0, 99), st.integers(2, 9))
def test_miou_agrees_with_torchmetrics(seed, classes):
    generator = torch.Generator().manual_seed(seed)
    predicted, truth = torch.randint(classes, (2, 4, 3, 5), generator=generator)
    truth[torch.rand(truth.shape, generator=generator) < 0.2] = 255
    counts = overlaps(predicted, truth.byte(), classes + 1)  # the last class is nowhere
    expected = [multiclass_jaccard_index(predicted, truth, classes + 1, mean, 255) for mean in ("macro", "none")]
    assert mean_iou(counts).value == pytest.approx(float(expected[0]))
    torch.testing.assert_close(class_iou(counts).nan_to_num().float(), expected[1])
    some = torch.tensor([True, False, True, True])
    assert mean_iou(counts, some).value == pytest.approx(mean_iou(counts[some]).value)


def test_the_interval_counts_images_and_not_pixels():
    counts = torch.rand(50, 2, 3).cumsum(1)
    coarse, fine, more = (mean_iou(each) for each in (counts, 100 * counts, counts.repeat(4, 1, 1)))
    assert fine.high - fine.low == pytest.approx(coarse.high - coarse.low)
    assert more.high - more.low == pytest.approx((coarse.high - coarse.low) / 2, rel=0.06)


def test_sampled_features_are_those_of_the_enlarged_map():
    split = read_arrays(toy_scenes()).train
    pixels = sample_pixels(split, 24 * 30, seed=0)
    maps = torch.randn(24, 5, 3, 4)
    columns, rows = ((pixels.points + 1) * 8).long().unbind(-1)
    images = torch.arange(24)[:, None]
    expected = F.interpolate(maps, (16, 16), mode="bilinear")[images, :, rows, columns]
    torch.testing.assert_close(features_at(maps, pixels.points), expected)
    assert torch.equal(pixels.labels, split.masks[images, rows, columns].long()) and pixels.labels.max() == 2


def test_a_sweep_agrees_with_enlarged_features_and_scikit_learn():
    model, arrays = small_denoiser(), toy_scenes(20, 12)
    (row,) = diffprobe.sweep(model, arrays, **SEGMENT, probe_pixels=20 * 240).to_dict(
        "records"
    )  # all that have a label

    def pixels(role):
        (maps,) = model.features(toy_images(arrays, role), 0.1, readout="none").values()
        masks = torch.from_numpy(arrays[f"{role}_masks"])
        return F.interpolate(maps, (16, 16), mode="bilinear").movedim(1, -1)[masks < 255], masks[masks < 255]

    probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / row["probe_c"], tol=1e-7, max_iter=2000))
    features, truth = pixels("test")
    predicted = torch.from_numpy(probe.fit(*pixels("train")).predict(features))
    expected = multiclass_jaccard_index(predicted, truth, 3, "none").numpy()
    np.testing.assert_allclose([row[f"iou/{name}"] for name in "012"], expected, atol=0.003)
    assert row["value"] == pytest.approx(expected.mean(), abs=0.002) and row["value"] > 0.4 and row["n"] == 12


@pytest.fixture
def fitted(monkeypatch):
    """For each probe, the image that each of its pixels is from."""
    images = []
    fit_probe = PixelProbe.fit
    monkeypatch.setattr(PixelProbe, "fit", lambda *given: images.append(given[2]) or fit_probe(*given))
    return images


def test_what_is_kept_does_not_grow_with_the_images(fitted):
    for count in (10, 100, 500):
        diffprobe.sweep(small_denoiser(), toy_scenes(count), **SEGMENT, probe_pixels=300)
    assert [(len(images), len(images.unique())) for images in fitted] == [(300, 10), (300, 100), (300, 300)]


def test_few_images_do_not_bring_all_their_pixels_at_once(passes):
    diffprobe.sweep(
        small_denoiser(), toy_scenes(6, 2, scale=6), **SEGMENT, probe_pixels=6 * 2000, check_convention=False
    )
    assert max(passes) == 2


@pytest.mark.draws
@pytest.mark.slow
def test_a_folder_keeps_the_chosen_cells_picture_and_each_classes_iou(cli):
    model, arrays = small_denoiser(), toy_scenes(20, 30)
    options = SEGMENT | {"baselines": "pixels", "layers": ["enc.8x8_conv", "dec.4x4_in1"], "probe_pixels": 600}
    whole = diffprobe.sweep(model, arrays, "whole", **options | {"sigmas": [0.1, 80]})
    best = whole.attrs["summary"][0]
    other = 80 if best["sigma"] == 0.1 else 0.1
    diffprobe.sweep(model, arrays, "grown", **options | {"sigmas": best["sigma"]})
    diffprobe.sweep(model, arrays, "grown", **options | {"sigmas": other})
    assert Path("whole/segmentation.png").read_bytes() == Path("grown/segmentation.png").read_bytes()
    assert (best["chosen_on"], best["n"]) == ("test part", 20)
    stored = diffprobe.read_results("grown")
    assert len(stored) == 5 and np.allclose(stored.filter(like="iou/").mean(axis=1), stored["value"])
    assert stored.query("layer == 'colours'")["value"].item() > 0.6
    assert Path("grown/segmentation_baseline-pixels.png").exists()


def test_images_that_choose_are_kept_from_the_probe_that_they_score(cli, fitted):
    """A run on a subset chooses on the training images that it left unused."""
    np.savez("toy.npz", **toy_scenes(30, 12))
    probe = {"metrics": ["segmentation_miou"], "sigmas": [0.1], "probe_pixels": 300}
    changes = {"probe": probe, "csnr": None, "data.init_args.subset_size": 16, "trainer.max_epochs": 1}
    write_config(changes=changes | {"feature_maps": {"sigmas": 0.1, "layers": "bottleneck", "resolution": 16}})
    assert "iou: 0 0." in fit(cli)
    (row,) = results("run").to_dict("records")
    assert (row["chosen_on"], row["validation_n"]) == ("unused training", 6)
    assert [len(images.unique()) for images in fitted] == [30, 24]
    events = next(Path("run").glob("events.*")).read_bytes()
    for name in ("segmentation", "feature_maps"):
        assert Path(f"run/{name}.png").exists() and name.encode() in events


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (toy_arrays(), {}, "needs masks"),
        (toy_scenes(), {"metrics": "probe_accuracy"}, "it has masks, which serve the metric segmentation_miou"),
        (toy_scenes(), {"label_noise": 0.1}, "label_noise"),
        (toy_scenes(), {"data_args": {"ignore": [1, 2, 255]}}, "ignore: null"),
    ],
)
def test_mistakes_are_named_before_any_pass(passes, arrays, options, message):
    with pytest.raises(InputError, match=message):
        diffprobe.sweep(small_denoiser(), arrays, **SEGMENT | options)
    assert not passes
