"""The plain description of a trained denoiser that a checkpoint stores."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import nn

from diffprobe.denoisers.bank import DenoiserBank
from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.network import wrap
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError
from diffprobe.networks import NETWORKS, NetworkFactory
from diffprobe.networks.groups import Separate, Stacked, group
from diffprobe.randomness import keyed


def network_name(network: nn.Module) -> str:
    kind = type(network)
    return kind.__name__ if kind in NETWORKS.values() else f"{kind.__module__}.{kind.__qualname__}"


def initial_network(factory: NetworkFactory, shape: tuple[int, ...], seed: int) -> nn.Module:
    """The same weights for a seed, so that a diffusion model and every DAE start from one point."""
    with keyed(seed, "initialisation"):
        return factory(shape)


@dataclass(frozen=True)
class DenoiserSpec:
    """`sigmas` is empty for a diffusion model. With `per_level`, each of them has its own network."""

    shape: list[int]
    network: str
    arguments: dict[str, Any]
    preconditioning: str
    num_timesteps: int
    sigmas: list[float]
    per_level: bool

    def factory(self, user_class: type[nn.Module] | None = None) -> NetworkFactory:
        """Builds the network from a known class or one that the caller supplies; never by import."""
        kind = user_class or NETWORKS.get(self.network)
        if kind is None:
            raise InputError(
                f"the checkpoint's network, {self.network}, is not built in and is not imported on the file's "
                "word; if you trust it, name the class with --network (in Python, network=)"
            )
        return partial(kind, **self.arguments)

    def build(self, factory: NetworkFactory, seed: int = 0) -> nn.Module:
        """The module whose weights are trained and stored."""
        if not self.per_level:
            return initial_network(factory, tuple(self.shape), seed)
        return group([initial_network(factory, tuple(self.shape), seed) for _ in self.sigmas])

    def assemble(self, trained: nn.Module, provenance: Provenance) -> Denoiser:
        """The denoiser around a module that `build` made."""
        denoiser: Denoiser
        if isinstance(trained, Separate | Stacked):
            denoiser = DenoiserBank(dict(zip(self.sigmas, map(self._wrap, trained.members()), strict=True)))
        else:
            denoiser = self._wrap(trained)
            denoiser.levels = replace(denoiser.levels, only=tuple(self.sigmas))
        denoiser.provenance = provenance
        return denoiser

    def _wrap(self, network: nn.Module) -> Denoiser:
        return wrap(network, self.shape, self.preconditioning, num_timesteps=self.num_timesteps)
