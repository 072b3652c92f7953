"""A frozen copy of a model, arranged for speed on one device."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from diffprobe.denoisers import NetworkDenoiser, Preconditioning
from diffprobe.encoders import Encoder, Output, Tap
from diffprobe.networks.blocks import ExactConv
from diffprobe.runtime.devices import batch_size_for, has_weights
from diffprobe.runtime.stock import is_stock
from diffprobe.workarounds.group_norm import GroupNorm
from diffprobe.workarounds.torch_internals import without_tf32
from diffprobe.workarounds.winograd import Winograd, gains_from_winograd


class InferenceModel:
    """Calls a private copy, `encoder`, so the caller's module keeps its device, dtype and mode."""

    def __init__(self, encoder: Encoder, device: torch.device, bf16: bool) -> None:
        self.device = device
        self.bf16 = bf16
        self.encoder = copy.deepcopy(encoder).to(device).eval().requires_grad_(False)
        if has_weights(encoder):
            self.encoder.float()
        # User code may rely on its tensors' strides and dtype, so only a known network is rearranged.
        if isinstance(self.encoder, NetworkDenoiser) and is_stock(encoder):
            _arrange(self.encoder.network, device, bf16)
            if self.encoder.vae is not None:
                _arrange(self.encoder.vae, device, bf16=False)

    @contextmanager
    def _in_its_precision(self) -> Iterator[None]:
        reduced = torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)
        with torch.no_grad(), reduced, without_tf32(self.device):
            yield

    def run(
        self,
        x: Tensor,
        sigma: float | None,
        taps: Sequence[Tap] = (),
        posterior: bool = False,
        condition: Tensor | None = None,
    ) -> Output:
        with self._in_its_precision():
            return self.encoder.run(x, sigma, taps, posterior, condition)

    def denoise_as(self, preconditioning: Preconditioning, x: Tensor, sigma: float, condition: Tensor | None) -> Tensor:
        """The posterior that the same network would give behind another preconditioning."""
        other = copy.copy(self.encoder)
        assert isinstance(other, NetworkDenoiser)
        other.preconditioning = preconditioning
        with self._in_its_precision():
            return other(x, sigma, condition)

    def denoise(self, x: Tensor, sigma: float, condition: Tensor | None = None) -> Tensor:
        posterior = self.run(x, sigma, posterior=True, condition=condition).posterior
        assert posterior is not None
        return posterior

    def encode(self, x: Tensor) -> Tensor:
        return self._by_images(self.encoder.encode, x)

    def decode(self, x: Tensor) -> Tensor:
        return self._by_images(self.encoder.decode, x)

    @torch.no_grad()
    def _by_images(self, convert: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """An auto-encoder works on whole images, so it takes fewer at a time than the network does."""
        if not self.encoder.is_latent:
            return convert(x)
        return torch.cat([convert(part) for part in x.split(batch_size_for(self.encoder.shape, self.device))])


def _arrange(network: nn.Module, device: torch.device, bf16: bool) -> None:
    _arrange_weights(network, bf16)
    _replace_group_norms(network)
    if device.type == "cpu":
        _choose_cpu_kernels(network, bf16)


def _arrange_weights(network: nn.Module, bf16: bool) -> None:
    """Converts the weights once, where a convolution and autocast would on every call."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        if bf16 and isinstance(layer, nn.Conv2d | nn.Linear) and not isinstance(layer, ExactConv):
            layer.bfloat16()


def _replace_group_norms(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.GroupNorm:
            network.set_submodule(name, GroupNorm.like(layer))


def _choose_cpu_kernels(network: nn.Module, bf16: bool) -> None:
    for name, layer in list(network.named_modules()):
        if not bf16 and isinstance(layer, nn.Conv2d) and gains_from_winograd(layer):
            network.set_submodule(name, Winograd(layer))
        elif bf16 and hasattr(layer, "set_processor"):
            _use_plain_attention(layer)


def _use_plain_attention(layer: nn.Module) -> None:
    """Of diffusers' two processors, the plain one is the faster in bf16. It ignores norms on queries and keys."""
    from diffusers.models.attention_processor import Attention, AttnProcessor, AttnProcessor2_0

    if isinstance(layer, Attention) and type(layer.processor) is AttnProcessor2_0 and layer.norm_q is None:
        layer.set_processor(AttnProcessor())
