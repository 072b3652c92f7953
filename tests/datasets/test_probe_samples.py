import numpy as np
import pytest
import torch
from helpers import toy_arrays

from diffprobe import InputError
from diffprobe.datasets import read_arrays
from diffprobe.datasets.probe_samples import ProbeSamples


def test_shots_and_label_noise():
    samples = ProbeSamples(read_arrays(toy_arrays()), shots=10, label_noise=0.3)
    truth = samples.train.targets
    assert truth.bincount().tolist() == [10] * 3
    assert (samples.classes[samples.train_labels] != truth).sum() == 9
    assert torch.equal(samples.classes[samples.test_labels], samples.test.targets)


def test_a_small_probe_size_keeps_every_class_or_is_refused():
    arrays = toy_arrays(300, 30)
    arrays["train_labels"] = np.array([0] * 290 + [1] * 7 + [2] * 3)
    assert ProbeSamples(read_arrays(arrays), probe_size=10).train.targets.bincount().tolist() == [8, 1, 1]
    with pytest.raises(InputError, match="too few for the 3 classes"):
        ProbeSamples(read_arrays(arrays), probe_size=2)
