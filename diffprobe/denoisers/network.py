"""A network behind its preconditioning."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.preconditioning import Preconditioning, named_preconditioning, per_sample
from diffprobe.encoders import Layout, Provenance, Recorder
from diffprobe.encoders.discovery import Anatomy, discover
from diffprobe.encoders.network import convolves
from diffprobe.errors import InputError, checks_keywords
from diffprobe.networks import NETWORKS


class NetworkDenoiser(Denoiser):
    """D = c_skip x + c_out F(c_in x, c_noise, condition). Only F ever runs in reduced precision.

    `null_condition` (1, ...) is what a conditional F gets when no condition is given.
    """

    output_item: ClassVar[int] = 0  # which item is read of a layer that returns a tuple
    null_condition: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        preconditioning: Preconditioning,
        shape: Sequence[int],
        anatomy: Anatomy,
        condition_spec: ConditionSpec | None = None,
        null_condition: Tensor | None = None,
    ) -> None:
        super().__init__(shape, anatomy, preconditioning.levels, condition_spec)
        self.network = network
        self.preconditioning = preconditioning
        self.register_buffer("null_condition", null_condition)

    def call_network(self, x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
        return call_network(self.network, x, c_noise.expand(len(x)), condition)

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        c_skip, c_out, c_in, c_noise = self.preconditioning.scalings(sigma)
        if condition is None:
            condition = _for_each_sample(self.null_condition, x)
        with recorder.watching(self.network, self.output_item):
            prediction = self.call_network(per_sample(c_in, x) * x, c_noise, condition).float()
        return per_sample(c_skip, x) * x + per_sample(c_out, x) * prediction

    @property
    def tolerates_bf16(self) -> bool:
        return tolerates_bf16(self.network, self.preconditioning)


def call_network(network: nn.Module, x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
    """An unconditional network need not have a third argument."""
    if condition is None:
        return network(x, c_noise)
    return network(x, c_noise, condition)


def tolerates_bf16(network: nn.Module, preconditioning: Preconditioning) -> bool:
    return convolves(network) and not preconditioning.predicts_sample


def condition_classes(network: nn.Module) -> int:
    """How many classes a network says that it is conditioned on. The next index is its null class."""
    return getattr(network, "condition_classes", 0)


@checks_keywords
def wrap(
    network: nn.Module,
    shape: Sequence[int],
    preconditioning: str | Preconditioning,
    layers: Sequence[str] | None = None,
    bottleneck: str | None = None,
    name: str | None = None,
    num_timesteps: int = 1000,
    layouts: Mapping[str, str | Layout] | None = None,
    null_condition: int | Tensor | None = None,
) -> NetworkDenoiser:
    """Make a denoiser of a module. The weights are shared.

    Args:
        network: It is called as `network(x, c_noise)`, with x (B, *shape) and c_noise (B,), and returns a tensor
            shaped like x. A condition (B, ...) is passed as the third argument.
        shape: One sample, such as (3, 32, 32).
        preconditioning: How it was trained: ddpm, vp, edm, x0, flow, or a `Preconditioning`.
        layers: Submodule names in forward order. By default, its children.
        bottleneck: The default layer. By default the one with the smallest feature map, else the middle one.
        name: The `model` column of its results. By default the module's class.
        num_timesteps: The length of a ddpm or flow schedule.
        layouts: For some layers, the axes of their output, such as "BHWC". By default a trial pass finds them.
        null_condition: What a conditional network gets when no condition is given: a class, or a tensor (1, ...).

    Returns:
        A denoiser for `sweep` and the callbacks.
    """
    if isinstance(preconditioning, str):
        preconditioning = named_preconditioning(preconditioning, num_timesteps)
    if null_condition is None and condition_classes(network):
        null_condition = condition_classes(network)
    if null_condition is None and _takes(network, 3) and not _takes(network, 2):
        raise InputError("the network needs a condition; give null_condition, which it gets when there is none")
    null = None if null_condition is None else ConditionSpec().for_batch(null_condition, 1).clone()

    def trial_call(x: Tensor) -> Tensor:
        return call_network(network, x, torch.ones(len(x)).to(x), _for_each_sample(null, x))

    anatomy = discover(network, trial_call, shape, layers, bottleneck, layouts)
    denoiser = NetworkDenoiser(network, preconditioning, shape, anatomy, _condition_spec(network, null), null)
    denoiser.provenance = Provenance(name or type(network).__name__)
    denoiser.recipe = _recipe(network, preconditioning)
    return denoiser


def _for_each_sample(condition: Tensor | None, x: Tensor) -> Tensor | None:
    return None if condition is None else condition.to(x.device).expand(len(x), *condition.shape[1:])


def _condition_spec(network: nn.Module, null_condition: Tensor | None) -> ConditionSpec | None:
    if null_condition is not None:
        return ConditionSpec(condition_classes(network) or None, null_condition.ndim - 1)
    if hasattr(network, "condition_classes"):
        return None  # it could be conditional, and was built without classes
    return ConditionSpec() if _takes(network, 3) else None


def _takes(network: nn.Module, count: int) -> bool:
    """Whether it can be called with that many arguments."""
    try:
        inspect.signature(network.forward).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _recipe(network: nn.Module, preconditioning: Preconditioning) -> list[Any] | None:
    """Only shipped code is fixed by its arguments."""
    if type(network) not in NETWORKS.values() or type(preconditioning).__module__ != Preconditioning.__module__:
        return None
    return [
        type(network).__name__,
        type(preconditioning).__name__,
        getattr(preconditioning, "prediction", None),
        network.arguments,
        preconditioning.levels.table,
    ]
