"""A frozen copy of a denoiser, arranged for speed on one device."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from diffprobe.denoisers import Denoiser, Output
from diffprobe.errors import require_choice
from diffprobe.networks.blocks import without_tf32
from diffprobe.networks.cpu_kernels import GroupNorm
from diffprobe.networks.winograd import Winograd, gains_from_winograd

PRECISIONS = {"auto": None, "32": False, "32-true": False, "float32": False, "bf16": True, "bf16-mixed": True}


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


def uses_bf16(precision: str | int, denoiser: Denoiser, device: torch.device) -> bool:
    require_choice("precision", str(precision), PRECISIONS)
    asked = PRECISIONS[str(precision)]
    return denoiser.tolerates_bf16 and has_fast_bf16(device) if asked is None else asked


def default_batch_size(denoiser: Denoiser, device: torch.device) -> int:
    """64 CIFAR images on a CPU and 512 on a GPU; fewer for larger samples."""
    values = 64 * 3072 * (8 if device.type == "cuda" else 1)
    shape = denoiser.shape
    return min(8192, max(1, values // (3 * shape[1] * shape[2] if len(shape) == 3 else math.prod(shape))))


class Frozen:
    """Calls a private copy, so the caller's module keeps its device, dtype and mode."""

    def __init__(self, denoiser: Denoiser, device: torch.device, bf16: bool) -> None:
        self.device, self.bf16 = device, bf16
        self.denoiser = copy.deepcopy(denoiser).to(device, torch.float32 if denoiser.layers else None)
        self.denoiser.eval().requires_grad_(False)
        if denoiser.recipe is not None:  # user code may rely on its tensors' layout and dtype
            for layer in getattr(self.denoiser, "network", nn.Module()).modules():
                self._tune(layer)

    def _tune(self, layer: nn.Module) -> None:
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        if self.bf16 and isinstance(layer, nn.Conv2d | nn.Linear) and not hasattr(layer, "full_precision"):
            layer.bfloat16()
        if self.device.type != "cpu":
            return
        if type(layer) is nn.GroupNorm:
            layer.__class__ = GroupNorm
        if not self.bf16 and isinstance(layer, nn.Conv2d) and gains_from_winograd(layer):
            layer.forward = Winograd(layer)  # type: ignore[method-assign, assignment]
        if self.bf16 and type(getattr(layer, "processor", None)).__name__ == "AttnProcessor2_0":
            from diffusers.models.attention_processor import AttnProcessor

            if layer.norm_q is None:  # the plain processor is the faster in bf16, but ignores these norms
                layer.processor = AttnProcessor()

    @torch.no_grad()
    def run(self, x: Tensor, sigma: float, layers: Sequence[str], posterior: bool) -> Output:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16), without_tf32(self.device):
            return self.denoiser.run(x, sigma, layers, posterior)

    def denoise(self, x: Tensor, sigma: float) -> Tensor:
        estimate = self.run(x, sigma, (), True).posterior
        assert estimate is not None
        return estimate

    @torch.no_grad()
    def encode(self, x: Tensor) -> Tensor:
        return self.denoiser.encode(x)

    @torch.no_grad()
    def decode(self, x: Tensor) -> Tensor:
        return self.denoiser.decode(x)
