import torch
from hypothesis import given
from hypothesis import strategies as st

from diffprobe.datamodules.batches import Shard, TrainingBatches
from diffprobe.datasets.splits import whole_split
from diffprobe.datasets.training_samples import PlainSamples


@given(st.integers(1, 20), st.integers(1, 4), st.integers(0, 50))
def test_a_batch_is_the_same_however_it_is_cut(size, parts, step):
    split = whole_split("train", torch.randn(size, 1, 2, 2), torch.arange(size))
    batches = TrainingBatches(split, PlainSamples(split), 12, 5, True, 0, lambda: step, Shard())
    pieces = [batches.batch(step, Shard(part, parts).rows(12, 0))[0] for part in range(parts)]
    assert torch.equal(torch.cat(pieces), batches.batch(step, slice(0, 12))[0])
    seen = torch.cat([batches.batch(index, slice(0, 12))[1] for index in range(size)])
    assert seen.bincount().tolist() == [12] * size
