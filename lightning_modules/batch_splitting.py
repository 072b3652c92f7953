"""A step's batch in as many parts as a GPU's memory asks for. Their gradients add up to those of the whole."""

import copy
import math
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from diffprobe.errors import InputError
from diffprobe.runtime.devices import free_memory
from diffprobe.runtime.ranks import Ranks
from diffprobe.workarounds.torch_internals import normalises_batches

if TYPE_CHECKING:
    from diffprobe.lightning_modules.base import DenoisingModule

# Beside the weights: their gradients, DDP's copy of those, two moments, and the copy that is evaluated.
_MORE_COPIES_OF_WEIGHTS = 5
# The rest is for what a pass holds only briefly, for cuDNN's workspaces, and for the gaps between blocks.
_SHARE_FOR_ACTIVATIONS = 0.7
_TRIAL_SAMPLES = 2


def split_to_fit(module: "DenoisingModule", trainer: Any) -> None:
    """Sets `accumulate_grad_batches`, unless the user has. Collective."""
    ranks = Ranks.of(trainer)
    if ranks.device.type != "cuda" or trainer.accumulate_grad_batches > 1 or module.batch_size % ranks.world:
        return
    samples = module.batch_size // ranks.world
    module.to(ranks.device)
    most_samples = _room_for_activations(module, ranks.device) / activation_bytes(module, trainer.precision_plugin)
    parts = fewest_parts(samples, min(ranks.gather(most_samples)))
    if parts == 1:
        return
    _require_independent_samples(module, samples, parts)
    trainer.accumulate_grad_batches = parts
    if isinstance(trainer.limit_train_batches, int):
        trainer.limit_train_batches *= parts
    rank_zero_only(print)(f"To fit in the GPU's memory, each step takes {parts} passes of {samples // parts} samples")


def fewest_parts(samples: int, most_samples: float) -> int:
    """The fewest equal parts with at most `most_samples` each, or with one sample each if even that is too many."""
    sizes = range(max(1, min(samples, math.floor(most_samples))), 0, -1)
    return samples // next(size for size in sizes if samples % size == 0)


def activation_bytes(module: "DenoisingModule", precision: Any) -> float:
    """What a forward pass keeps for the backward pass, for each sample: the difference between two small batches."""
    buffers = copy.deepcopy(dict(module.named_buffers()))
    with isolate_rng(), precision.train_step_context():
        small, large = (_saved_bytes(module, count) for count in (_TRIAL_SAMPLES, 2 * _TRIAL_SAMPLES))
    for name, buffer in module.named_buffers():  # such as the running statistics of batch normalisation
        buffer.copy_(buffers[name])
    return max(1, (large - small) / _TRIAL_SAMPLES)


def _saved_bytes(module: "DenoisingModule", count: int) -> int:
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        storages[id(storage)] = storage
        return tensor.detach()

    trial = module.data.seen.take(torch.arange(count) % len(module.data.seen))
    batch = module.noised(trial.samples(device=module.device), trial.targets.to(module.device))
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        module.training_loss(batch)
    return sum(storage.nbytes() for storage in storages.values())


def _room_for_activations(module: nn.Module, device: torch.device) -> float:
    weights = sum(weight.nbytes for weight in module.parameters() if weight.requires_grad)
    return _SHARE_FOR_ACTIVATIONS * (free_memory(device) - _MORE_COPIES_OF_WEIGHTS * weights)


def _require_independent_samples(module: "DenoisingModule", samples: int, parts: int) -> None:
    """Otherwise the results would depend on the card."""
    if normalises_batches(module.network) or len(module.loss_terms):
        raise InputError(
            f"{samples} samples at a time do not fit in the GPU's memory, and batch normalisation or a loss term may "
            f"give other results on parts of a batch; to accept that, set trainer.accumulate_grad_batches to {parts}"
        )
