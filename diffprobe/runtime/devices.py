"""What suits the hardware at hand."""

import math
from collections.abc import Sequence

import torch

from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, require_choice
from diffprobe.runtime.cards import require_kernels_for, require_no_idle_card

_FULL = ("32", "32-true", "float32")
_REDUCED = ("bf16", "bf16-mixed")
_VALUES_OF_A_CIFAR_IMAGE = 3 * 32 * 32


def default_device() -> torch.device:
    """The GPU if there is one. It raises rather than leave idle a card that this torch cannot use."""
    if not torch.cuda.is_available():
        require_no_idle_card()
        return torch.device("cpu")
    device = torch.device("cuda", torch.cuda.current_device())
    require_kernels_for(device)
    return device


def require_supported(device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        reason = ", since it lacks the float64 that the metrics need" if device.type == "mps" else ""
        raise InputError(f"the device {device.type} is not supported{reason}; use cpu or cuda")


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


def free_memory(device: torch.device) -> int:
    """The bytes that this process can still use on a GPU."""
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def default_batch_size(encoder: Encoder, device: torch.device) -> int:
    """On a GPU, a latent model's batch follows the size of its latents. On a CPU, larger batches would gain nothing."""
    return batch_size_for(encoder.encoded_shape if device.type == "cuda" else encoder.shape, device)


def batch_size_for(shape: Sequence[int], device: torch.device) -> int:
    """64 CIFAR images on a CPU and 512 on a card of 24 GB; fewer for larger samples, and more for a larger card."""
    images = 64.0
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
        images = 512 * 2.0 ** math.floor(math.log2(memory / 20e9))
    # A network's cost follows an image's area, however many channels it has.
    size = 3 * shape[1] * shape[2] if len(shape) == 3 else math.prod(shape)
    return min(8192, max(1, int(images * _VALUES_OF_A_CIFAR_IMAGE / size)))


def hardware_line(device: torch.device, processes: int, precision: str) -> str:
    """The first line that a command prints."""
    where = f"the CPU ({device_name(device)})" if device.type == "cpu" else f"the GPU ({device_name(device)})"
    count = "1 process" if processes == 1 else f"{processes} processes"
    return f"Running on {where}, {count}, precision {precision.partition('-')[0]}"
