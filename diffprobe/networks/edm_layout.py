"""Rebuilds a network from a state dict in the key layout of NVIDIA's EDM checkpoints."""

import re

from torch import Tensor

from diffprobe.errors import InputError
from diffprobe.networks.unet import DDPMpp, NCSNpp

_ENCODER_BLOCK = re.compile(r"enc\.(\d+)x\d+_block(\d+)\.conv0\.weight")
_STEM = re.compile(r"enc\.(\d+)x(\d+)_conv\.weight")


def from_edm_layout(state: dict[str, Tensor]) -> tuple[DDPMpp, tuple[int, ...]]:
    """The network with these weights, and its sample shape."""
    # The augmentation input has no bias and is zero outside training, and the filters are constants.
    weights = {
        name.removeprefix("model."): value
        for name, value in state.items()
        if "map_augment" not in name and not name.endswith("resample_filter")
    }
    stem = next(filter(None, map(_STEM.fullmatch, weights)), None)
    blocks = list(filter(None, map(_ENCODER_BLOCK.fullmatch, weights)))
    if stem is None or not blocks:
        raise InputError("the weights are neither a diffprobe checkpoint nor in the EDM layout (model.enc.*)")
    if "map_label.weight" in weights:
        raise InputError("this EDM model is class-conditional; probe an unconditional one")

    width, colours = weights[stem[0]].shape[:2]
    channels = {int(block[1]): weights[block[0]].shape[0] for block in blocks}
    sizes = sorted(channels, reverse=True)
    shape = colours, int(stem[1]), int(stem[2])
    network = (NCSNpp if "map_noise.freqs" in weights else DDPMpp)(
        shape,
        width=width,
        multipliers=[channels[size] // width for size in sizes],
        blocks=1 + max(int(block[2]) for block in blocks),
        attention=sorted({int(b[1]) for b in blocks if b[0].replace("conv0", "qkv") in weights}),
        dropout=0.0,
    )
    filters = {value.shape[-1] for name, value in state.items() if name.endswith("resample_filter")}
    odd = sorted(network.state_dict().keys() ^ weights.keys())
    if odd or filters - {len(network.taps)}:
        raise InputError(f"the weights fit neither DDPM++ nor NCSN++: see {odd[0] if odd else 'resample_filter'}")
    network.load_state_dict(weights)
    return network, shape
