import pytest
import torch
from diffusers.models.embeddings import get_2d_sincos_pos_embed

from diffprobe import InputError
from diffprobe.networks import DiT


def test_positions_are_embedded_as_diffusers_does():
    expected = get_2d_sincos_pos_embed(16, 4, base_size=4, output_type="pt")
    torch.testing.assert_close(DiT((3, 8, 8), width=16, depth=1).pos_embed[0], expected.float())


def test_it_starts_at_zero_and_takes_images_that_are_not_square():
    output = DiT((1, 8, 12), width=16, depth=2)(torch.randn(2, 1, 8, 12), torch.rand(2))
    assert torch.equal(output, torch.zeros(2, 1, 8, 12))


@pytest.mark.parametrize(("shape", "cause"), [((10,), "needs images"), ((3, 9, 9), "divisible")])
def test_a_shape_that_it_cannot_take_is_named(shape, cause):
    with pytest.raises(InputError, match=cause):
        DiT(shape)
