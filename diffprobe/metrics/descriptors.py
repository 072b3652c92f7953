"""Image descriptors for the generalization score."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.errors import InputError, reading
from diffprobe.workarounds.torchscript import load_torchscript

SSCD_THRESHOLD = 0.6


@dataclass(frozen=True)
class Descriptor:
    """A network with its preprocessing. Only SSCD has a known `threshold`."""

    network: nn.Module
    size: Sequence[int] = (320, 320)
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    deviation: Sequence[float] = (0.229, 0.224, 0.225)
    threshold: float | None = None

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """(B, C, H, W) in [-1, 1] -> (B, D)."""
        from torchvision.transforms.functional import normalize

        descriptors = []
        for batch in images.split(32):
            resized = F.interpolate(batch, tuple(self.size), mode="bilinear", antialias=True)
            colours = (resized.expand(-1, 3, -1, -1) + 1) / 2
            descriptors.append(self.network(normalize(colours, self.mean, self.deviation)))
        return torch.cat(descriptors)


def open_descriptor(name: str, device: torch.device) -> Descriptor:
    """`timm/NAME`, or the path of SSCD's TorchScript file."""
    with reading(f"the descriptor {name}"):
        if Path(name).is_file():
            return Descriptor(load_torchscript(name, device).eval(), threshold=SSCD_THRESHOLD)
        if name.startswith("timm/"):
            import timm

            network = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0)
            config = network.pretrained_cfg
            return Descriptor(network.to(device).eval(), config["input_size"][1:], config["mean"], config["std"])
    raise InputError(f"the descriptor {name!r} is not pixels, timm/NAME or an existing SSCD file")
