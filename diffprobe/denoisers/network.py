"""A network behind its preconditioning."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from diffprobe.denoisers.base import Denoiser, Output, Provenance
from diffprobe.denoisers.preconditioning import Preconditioning, named_preconditioning, per_sample
from diffprobe.denoisers.taps import evaluating, tapped, trace_layers
from diffprobe.errors import require_choice
from diffprobe.networks import NETWORKS
from diffprobe.randomness import keyed


class NetworkDenoiser(Denoiser):
    """D = c_skip x + c_out F(c_in x, c_noise). Only F ever runs in reduced precision."""

    activation_item: ClassVar[int] = 0

    def __init__(
        self,
        network: nn.Module,
        preconditioning: Preconditioning,
        shape: Sequence[int],
        layers: Sequence[str],
        bottleneck: str | None = None,
    ) -> None:
        super().__init__(shape, preconditioning.levels, layers, bottleneck)
        self.network, self.preconditioning = network, preconditioning

    def call(self, x: Tensor, c_noise: Tensor) -> Tensor:
        return self.network(x, c_noise.expand(len(x)))

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        c_skip, c_out, c_in, c_noise = self.preconditioning.scalings(sigma)
        with tapped(self.network, layers, stop=not posterior, item=self.activation_item) as output:
            prediction = self.call(per_sample(c_in, x) * x, c_noise).float()
            output.posterior = per_sample(c_skip, x) * x + per_sample(c_out, x) * prediction
        return output

    @property
    def tolerates_bf16(self) -> bool:
        return tolerates_bf16(self.network, self.preconditioning)


def tolerates_bf16(network: nn.Module, preconditioning: Preconditioning) -> bool:
    convolves = any(isinstance(module, nn.Conv2d) for module in network.modules())
    return convolves and not preconditioning.predicts_sample


def wrap(
    network: nn.Module,
    shape: Sequence[int],
    preconditioning: str | Preconditioning,
    layers: Sequence[str] | None = None,
    bottleneck: str | None = None,
    name: str | None = None,
    num_timesteps: int = 1000,
) -> NetworkDenoiser:
    """Make a denoiser of a module that is called as `network(x, c_noise)`. The weights are shared.

    Args:
        network: The module.
        shape: One sample, such as (3, 32, 32).
        preconditioning: How it was trained: ddpm, vp, edm, x0, flow, or a `Preconditioning`.
        layers: Submodule names in forward order. By default, its children.
        bottleneck: The default layer. By default the one with the smallest feature map, else the middle one.
        name: The `model` column of its results.
        num_timesteps: The length of a ddpm or flow schedule.
    """
    if isinstance(preconditioning, str):
        preconditioning = named_preconditioning(preconditioning, num_timesteps)
    declared = getattr(network, "layers", None)
    if layers is None and isinstance(declared, list) and all(isinstance(layer, str) for layer in declared):
        layers = declared
    if bottleneck is None and isinstance(marked := getattr(network, "bottleneck", None), str):
        bottleneck = marked if layers is None or marked in layers else None
    submodules = [path for path, _ in network.named_modules() if path]
    for layer in [*(layers or []), *filter(None, [bottleneck])]:
        require_choice("layer", layer, submodules)
    if layers is None or bottleneck is None:
        layers, bottleneck = _discover(network, shape, layers, bottleneck)

    denoiser = NetworkDenoiser(
        network, preconditioning, shape, [*dict.fromkeys([*layers, *filter(None, [bottleneck])])], bottleneck
    )
    denoiser.provenance = Provenance(name or type(network).__name__)
    if type(network) in NETWORKS.values() and type(preconditioning).__module__ == Preconditioning.__module__:
        kinds = (type(network).__name__, type(preconditioning).__name__, getattr(preconditioning, "prediction", None))
        denoiser.recipe = [*kinds, network.arguments, preconditioning.levels.table]
    return denoiser


def _discover(
    network: nn.Module, shape: Sequence[int], layers: Sequence[str] | None, bottleneck: str | None
) -> tuple[Sequence[str], str | None]:
    """Layers and bottleneck from a trial pass, leaving out layers that only embed the noise level."""
    like = next(network.parameters(), torch.empty(0))
    with evaluating(network), keyed("trial"):
        x, c_noise = torch.randn(2, *shape).to(like), torch.ones(2).to(like)
        candidates = layers or trace_layers(network, lambda: network(x, c_noise), len(x))
        with tapped(network, candidates, stop=False) as trial:
            network(x, c_noise)
    layers = layers or [name for name in candidates if not torch.equal(*trial.features[name])]
    areas = {name: trial.shapes[name][1] * trial.shapes[name][2] for name in layers if len(trial.shapes[name]) == 3}
    if bottleneck is None and len(set(areas.values())) > 1:
        bottleneck = min(reversed(areas), key=areas.__getitem__)
    return layers, bottleneck or ("bottleneck" if "bottleneck" in layers else None)
