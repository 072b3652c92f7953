"""The plain description of a trained denoiser that a checkpoint stores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from diffprobe.denoisers.bank import DenoiserBank
from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.diffusers_network import DiffusersDenoiser, DiffusersNetwork
from diffprobe.denoisers.latent import latent_shape
from diffprobe.denoisers.network import NetworkDenoiser
from diffprobe.denoisers.preconditioning import Preconditioning, named_preconditioning
from diffprobe.denoisers.schedulers import scheduler_preconditioning
from diffprobe.denoisers.wrapping import wrap
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError
from diffprobe.networks import NETWORKS, NetworkFactory
from diffprobe.networks.groups import Separate, Stacked, group
from diffprobe.randomness import keyed

_BUILDERS: dict[str, Callable[..., nn.Module]] = {
    **NETWORKS,
    DiffusersNetwork.__name__: DiffusersNetwork.from_arguments,
}


def network_name(network: nn.Module) -> str:
    kind = type(network)
    is_built_in = kind in NETWORKS.values() or kind is DiffusersNetwork
    return kind.__name__ if is_built_in else f"{kind.__module__}.{kind.__qualname__}"


def initial_network(factory: NetworkFactory, shape: tuple[int, ...], seed: int) -> nn.Module:
    """The same weights for a seed, so that a diffusion model and every DAE start from one point."""
    with keyed(seed, "initialisation"):
        return factory(shape)


@dataclass(frozen=True)
class DenoiserSpec:
    """What rebuilds a denoiser, besides the weights of its network and of its auto-encoder.

    Attributes:
        shape: One sample of the data.
        network: The name of the network's class, which is built with `arguments`.
        preconditioning: Its name, with `num_timesteps` and `time_scale`, or else the class of the `scheduler`.
        sigmas: Empty for a diffusion model. With `per_level`, each of them has its own network.
        scheduler: The config of a diffusers scheduler that describes the preconditioning.
        vae: The hub id or folder of the auto-encoder, whose weights have the fingerprint `vae_weights`.
    """

    shape: list[int]
    network: str
    arguments: dict[str, Any]
    preconditioning: str
    num_timesteps: int = 1000
    sigmas: list[float] = field(default_factory=list)
    per_level: bool = False
    time_scale: float | None = None
    scheduler: dict[str, Any] | None = None
    vae: str | None = None
    vae_weights: str | None = None

    def factory(self, user_class: type[nn.Module] | None = None) -> NetworkFactory:
        """Builds the network from a known class or one that the caller supplies; never by import."""
        kind = user_class or _BUILDERS.get(self.network)
        if kind is None:
            raise InputError(
                f"the checkpoint's network, {self.network}, is not built in and is not imported on the file's "
                "word; if you trust it, name the class with --network (in Python, network=)"
            )
        return partial(kind, **self.arguments)

    def make_preconditioning(self) -> Preconditioning:
        if self.scheduler is not None:
            return scheduler_preconditioning(self.scheduler)
        return named_preconditioning(self.preconditioning, self.num_timesteps, self.time_scale)

    def build(self, factory: NetworkFactory, seed: int = 0, vae: Any = None) -> nn.Module:
        """The module whose weights are trained and stored."""
        shape = latent_shape(vae, self.shape)
        if not self.per_level:
            return initial_network(factory, shape, seed)
        return group([initial_network(factory, shape, seed) for _ in self.sigmas])

    def assemble(self, trained: nn.Module, provenance: Provenance, vae: Any = None) -> Denoiser:
        """The denoiser around a module that `build` made."""
        denoiser: Denoiser
        if isinstance(trained, Separate | Stacked):
            members = [self._wrap(member, vae) for member in trained.members()]
            denoiser = DenoiserBank(dict(zip(self.sigmas, members, strict=True)))
        else:
            denoiser = self._wrap(trained, vae)
            if self.sigmas:
                denoiser.levels = replace(denoiser.levels, only=tuple(self.sigmas))
        denoiser.provenance = provenance
        denoiser.spec = self
        return denoiser

    def _wrap(self, network: nn.Module, vae: Any) -> NetworkDenoiser:
        shape = latent_shape(vae, self.shape)
        preconditioning = self.make_preconditioning()
        denoiser: NetworkDenoiser
        if isinstance(network, DiffusersNetwork):
            denoiser = DiffusersDenoiser(network.model, preconditioning, network.inputs.tensors(), shape)
        else:
            denoiser = wrap(network, shape, preconditioning)
        if vae is not None:
            denoiser.use_latents_of(vae)
        return denoiser
