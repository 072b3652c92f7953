"""Rebuilds a network from a state dict in the key layout of NVIDIA's EDM checkpoints."""

import math
import re

import torch
from torch import Tensor

from diffprobe.errors import InputError
from diffprobe.networks.unet import DDPMpp, NCSNpp

FIRST_LAYER = r"enc\.(?P<height>\d+)x(?P<width>\d+)_conv\.weight"
_ENCODER_BLOCK = re.compile(r"enc\.(?P<height>\d+)x\d+_block(?P<index>\d+)\.conv0\.weight")
_STEM = re.compile(FIRST_LAYER)


def from_edm_layout(state: dict[str, Tensor]) -> tuple[DDPMpp, tuple[int, ...]]:
    """The network with these weights, and its sample shape."""
    # The augmentation input has no bias and is zero outside training, and the filters are constants.
    weights = {
        name: value
        for name, value in state.items()
        if "map_augment" not in name and not name.endswith("resample_filter")
    }
    stems = [found for name in weights if (found := _STEM.fullmatch(name))]
    blocks = [found for name in weights if (found := _ENCODER_BLOCK.fullmatch(name))]
    if not blocks or "out_conv.weight" in weights:  # ADM, as in EDM's ImageNet model
        raise InputError("the weights fit neither DDPM++ nor NCSN++")
    if "map_label.weight" in weights:
        weights["map_class.weight"] = _class_table(weights.pop("map_label.weight"), weights.pop("map_label.bias"))

    stem = stems[0]
    width, colours = weights[stem.string].shape[:2]
    shape = (colours, int(stem["height"]), int(stem["width"]))
    channels = {int(block["height"]): len(weights[block.string]) for block in blocks}
    attending = {int(block["height"]) for block in blocks if block.string.replace("conv0", "qkv") in weights}
    kind = NCSNpp if "map_noise.freqs" in weights else DDPMpp
    network = kind(
        shape,
        width=width,
        multipliers=[channels[height] // width for height in sorted(channels, reverse=True)],
        blocks=1 + max(int(block["index"]) for block in blocks),
        attention=sorted(attending),
        dropout=0.0,
        classes=max(0, len(weights.get("map_class.weight", ())) - 1),
    )
    misfits = sorted(network.state_dict().keys() ^ weights.keys())
    for name, value in state.items():
        if name.endswith("resample_filter") and value.shape[-1] != len(network.taps):
            misfits.append(name)
    if misfits:
        raise InputError(f"the weights fit neither DDPM++ nor NCSN++: see {misfits[0]}")
    network.load_state_dict(weights)
    return network, shape


def _class_table(weight: Tensor, bias: Tensor) -> Tensor:
    """What the linear layer gives for each one-hot label, and for the zeros that stand for no label."""
    classes = weight.shape[1]
    labels = torch.cat([math.sqrt(classes) * torch.eye(classes), torch.zeros(1, classes)])
    return labels @ weight.float().T + bias.float()
