import torch
from helpers import toy_arrays

from diffprobe.datasets import read_arrays
from diffprobe.datasets.probe_samples import ProbeSamples


def test_shots_and_label_noise():
    samples = ProbeSamples(read_arrays(toy_arrays()), shots=10, label_noise=0.3)
    truth = samples.train.targets
    assert truth.bincount().tolist() == [10] * 3
    assert (samples.classes[samples.train_labels] != truth).sum() == 9
    assert torch.equal(samples.classes[samples.test_labels], samples.test.targets)
