import torch
from hypothesis import given
from hypothesis import strategies as st

from diffprobe.randomness import sample_noise


@given(st.permutations(range(6)), st.integers(1, 6))
def test_noise_belongs_to_the_sample_not_the_batch(order, count):
    ids = torch.tensor(order[:count])
    assert torch.equal(sample_noise(ids, (3,), 0, "a"), sample_noise(torch.arange(6), (3,), 0, "a")[ids])
    assert not torch.equal(sample_noise(ids, (3,), 0, "a"), sample_noise(ids, (3,), 1, "a"))
