import gc
import weakref

import pytest
import torch
from helpers import small_denoiser

from diffprobe.runtime.batching import Halving
from diffprobe.runtime.inference import InferenceModel


def test_a_pass_stops_at_the_deepest_layer():
    denoiser, calls = small_denoiser(), []
    denoiser.network.dec["4x4_in0"].register_forward_hook(lambda *_: calls.append(1))
    denoiser.features(torch.zeros(1, 3, 8, 8), 0.1)
    assert not calls
    denoiser(torch.zeros(1, 3, 8, 8), 0.1)
    assert calls


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("most_rows", [4, 1], ids=["stops early", "runs out of memory"])
def test_an_unfinished_pass_leaves_no_activations_to_the_garbage_collector(no_garbage_collection, most_rows):
    """The collector does not know how full a GPU is, so they would pile up."""
    model, activations = InferenceModel(small_denoiser(), torch.device("cpu"), False), []
    taps = model.encoder.taps(["bottleneck"])

    def watch(module, inputs, output):
        activations.append(weakref.ref(output))
        if len(output) > most_rows:
            raise torch.OutOfMemoryError

    def compute(rows):
        return list(model.run(torch.zeros(4, 3, 8, 8)[rows], 0.1, taps).features.values())

    model.encoder.network.enc["8x8_conv"].register_forward_hook(watch)
    Halving()(compute, slice(0, 4))
    assert activations and all(activation() is None for activation in activations)
