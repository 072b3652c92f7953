from pathlib import Path

import diffusers
import numpy as np
import pytest
import torch
from diffusers_parts import unet
from helpers import small_denoiser, small_encoder, toy_arrays
from sklearn.decomposition import PCA

import diffprobe
from diffprobe import InputError
from diffprobe.sweeps.feature_maps import principal_colours


def test_the_colours_are_the_principal_components_of_all_images_together():
    maps = torch.randn(3, 6, 8, 5) * torch.tensor([1, 5, 2, 9, 0.5, 3])[:, None, None] + torch.randn(3, 6, 1, 1)
    colours = principal_colours(maps, torch.randn(3, 3, 16, 10)).movedim(1, -1).reshape(-1, 3).numpy()
    expected = PCA(3).fit_transform(maps.movedim(1, -1).reshape(-1, 6))
    for own, component in zip(colours.T, expected.T, strict=True):
        unclipped = np.abs(own) < 1
        assert abs(np.corrcoef(own[unclipped], component[unclipped])[0, 1]) > 0.99999 and unclipped.mean() > 0.9


def test_colours_do_not_flip_between_levels_and_constant_maps_are_grey():
    maps = torch.randn(2, 5, 4, 4)
    first = principal_colours(maps, torch.randn(2, 3, 4, 4))
    torch.testing.assert_close(principal_colours(-3 * maps + 1, first), first, atol=1e-3, rtol=0)
    assert not principal_colours(torch.ones(2, 2, 4, 4), first).any()


def test_the_grid_has_a_row_for_each_level_and_a_column_for_each_layer():
    unlabelled = {"images": toy_arrays()["train_images"]}
    (ax,) = diffprobe.show(small_denoiser(), unlabelled, sigmas=[1, 0.1], layers="dec.4x4_in*", input="noisy").axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["noisy input", "dec.4x4_in0", "dec.4x4_in1"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sigma 0.1", "sigma 1"]
    assert ax.images[3].get_array().std() > ax.images[0].get_array().std()
    assert len(diffprobe.show(small_encoder(), unlabelled, images=1).axes[0].images) == 2
    with pytest.raises(InputError, match="no denoiser"):
        diffprobe.show(small_encoder(), unlabelled, sigmas=1)


def test_the_command_draws_a_diffusers_model_at_another_resolution(cli):
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler()).save_pretrained("model")
    np.savez("toy.npz", **toy_arrays())
    cli("show", "model", "--data=toy.npz", "--resolution=[8,16]", "--timesteps=10", "--layers=bottleneck", "--out=out")
    assert Path("out/feature_maps.png").stat().st_size > 5000
