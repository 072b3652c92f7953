"""Image descriptors for the generalization score."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.errors import InputError, reading

SSCD_THRESHOLD = 0.6


class Descriptor:
    """`timm/NAME`, or the path of SSCD's TorchScript file. Only SSCD has a known `threshold`."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.threshold: float | None = None
        size, mean, deviation = (320, 320), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
        with reading(f"the descriptor {name}"):
            if Path(name).is_file():
                self.network, self.threshold = torch.jit.load(name, map_location="cpu"), SSCD_THRESHOLD
            elif name.startswith("timm/"):
                import timm

                self.network = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0)
                config = self.network.pretrained_cfg
                size, mean, deviation = config["input_size"][1:], config["mean"], config["std"]
            else:
                raise InputError(f"the descriptor {name!r} is not pixels, timm/NAME or an existing SSCD file")
        self.network.to(device).eval()
        self.size = size
        self.mean, self.deviation = (torch.tensor(part, device=device)[:, None, None] for part in (mean, deviation))

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """(B, C, H, W) in [-1, 1] -> (B, D)."""
        resized = (F.interpolate(part, self.size, mode="bilinear", antialias=True) for part in images.split(32))
        return torch.cat([self.network(((part + 1) / 2 - self.mean) / self.deviation) for part in resized])
