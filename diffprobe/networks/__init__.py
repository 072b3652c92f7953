"""Networks F(x, c_noise, condition), in plain torch.

Each takes the sample shape first. It has `layers` (submodule names in forward order), their `layouts`,
`bottleneck` (one of them), `condition_classes` (0 if it takes no class) and `arguments` (what rebuilds it).
"""

from collections.abc import Callable

from torch import nn

from diffprobe.networks.dit import DiT
from diffprobe.networks.mlp import MLP
from diffprobe.networks.unet import DDPMpp, DDPMUNet, NCSNpp

NetworkFactory = Callable[[tuple[int, ...]], nn.Module]

# The only classes that a checkpoint can ask for by name.
NETWORKS: dict[str, type[nn.Module]] = {kind.__name__: kind for kind in (MLP, DDPMUNet, DDPMpp, NCSNpp, DiT)}

__all__ = ["MLP", "NETWORKS", "DDPMUNet", "DDPMpp", "DiT", "NCSNpp", "NetworkFactory"]
