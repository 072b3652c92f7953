"""The paper's configs on fake tensors, which have CUDA's shapes, types and layouts and take no memory."""

import weakref

import numpy as np
import pytest
import torch
from helpers import toy_arrays
from pretend_cuda import CARD, PretendCuda, plug_in
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from diffprobe.commands.train import TrainingCLI
from diffprobe.datamodules import Arrays
from diffprobe.lightning_modules.batch_splitting import split_to_fit

pytestmark = pytest.mark.slow

CONTEXT_AND_WORKSPACES = 2 * 10**9


class Meter(TorchDispatchMode):
    """The most bytes that the results of operations held at once, and the layout of each convolution's input."""

    def __init__(self):
        super().__init__()
        self.alive = weakref.WeakSet()
        self.peak = 0
        self.convolved = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func is torch.ops.aten.convolution.default:
            is_channels_last = args[0].is_contiguous(memory_format=torch.channels_last)
            self.convolved.append((args[0].dtype, is_channels_last))
            if is_channels_last:  # as cuDNN does, which torch does not pick without a driver
                result = result.contiguous(memory_format=torch.channels_last)
        new = [leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        if any(storage not in self.alive for storage in new):
            self.alive.update(new)
            self.peak = max(self.peak, sum(storage.nbytes() for storage in self.alive))
        return result


@pytest.mark.parametrize("config", ["edm", "vp", "ddpm", "sit", "dae --model.sigmas=[0.06,0.3,1.9]"])
def test_a_paper_config_fits_on_a_card_of_24_gigabytes(monkeypatch, config):
    card = PretendCuda()
    plug_in(monkeypatch, card)
    np.savez("toy.npz", **toy_arrays(side=32, classes=10))
    command = TrainingCLI("fit", [*f"--config=cifar10/{config}".split(), "--trainer.precision=bf16-mixed"])
    module, trainer = command.model, command.trainer
    trainer.datamodule = Arrays("toy.npz", batch_size=command.datamodule.batch_size)
    module.trainer = trainer
    module.setup("validate")
    weights = sum(weight.nbytes for weight in module.network.parameters())
    monkeypatch.setattr(FakeTensorMode, "avoid_device_init", True)
    monkeypatch.setattr(torch._subclasses.fake_tensor, "init_gpu_context", lambda device: None)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.__future__, "_overwrite_module_params_on_conversion", True)
    with FakeTensorMode(allow_non_fake_inputs=True):
        split_to_fit(module, trainer)
        count = module.batch_size // trainer.accumulate_grad_batches
        with Meter() as meter, trainer.precision_plugin.train_step_context():
            batch = module.noised(torch.empty(count, 3, 32, 32, device=CARD), torch.zeros(count, device=CARD).long())
            module.training_loss(batch)
    # The weights, their gradients, DDP's copy of those, Adam's two moments and the EMA.
    assert meter.peak + 6 * weights < card.memory - CONTEXT_AND_WORKSPACES
    if count < module.batch_size:
        assert meter.peak > card.memory / 4
    if "sit" not in config:
        slow = [entry for entry in meter.convolved if entry != (torch.bfloat16, True)]
        assert len(slow) <= 2 * max(1, len(module.sigmas)) < len(meter.convolved) / 10  # the first and the last layer
