"""What suits the hardware at hand."""

import math

import torch

from diffprobe.encoders import Encoder
from diffprobe.errors import require_choice

_FULL = ("32", "32-true", "float32")
_REDUCED = ("bf16", "bf16-mixed")


def default_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return torch.cpu.get_capabilities()["cpu_name"]


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


def has_weights(encoder: Encoder) -> bool:
    return next(encoder.parameters(), None) is not None


def uses_bf16(precision: str | int, encoder: Encoder, device: torch.device) -> bool:
    """Precision concerns networks alone, so raw pixels and closed forms never lose any."""
    require_choice("precision", str(precision), ("auto", *_FULL, *_REDUCED))
    if precision == "auto":
        return encoder.tolerates_bf16 and has_fast_bf16(device)
    return precision in _REDUCED and has_weights(encoder)


def default_batch_size(encoder: Encoder, device: torch.device) -> int:
    """64 CIFAR images on a CPU and 512 on a GPU; fewer for larger samples."""
    budget = (512 if device.type == "cuda" else 64) * 3 * 32 * 32
    shape = encoder.shape
    # A network's cost follows an image's area, whether it is grey or in colour.
    size = 3 * shape[1] * shape[2] if len(shape) == 3 else math.prod(shape)
    return min(8192, max(1, budget // size))
