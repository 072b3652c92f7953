"""Where a run's network comes from: its class and a seed, or a model that `load` opens."""

import copy
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from diffprobe.datasets import DataSplits
from diffprobe.datasets.training_data import require_unseen_test
from diffprobe.denoisers import Denoiser, DenoiserBank, Levels, NetworkDenoiser, Preconditioning
from diffprobe.denoisers.latent import latent_shape
from diffprobe.denoisers.network import condition_classes
from diffprobe.denoisers.preconditioning import named_preconditioning
from diffprobe.denoisers.spec import DenoiserSpec, initial_network, network_name
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError
from diffprobe.lightning_modules.conditioning import ClassConditioning, Conditioning, conditioning_of
from diffprobe.loading import load_with
from diffprobe.loading.auto_encoders import find_auto_encoder, open_auto_encoder, weights_of
from diffprobe.loading.options import LoadOptions
from diffprobe.networks import NETWORKS, NetworkFactory
from diffprobe.runtime.conventions import require_right_convention
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.ranks import Ranks

DEFAULT_PRECONDITIONING = "edm"
Shape = tuple[int, ...]


@dataclass
class FromScratch:
    """Fresh weights."""

    make_network: NetworkFactory
    preconditioning_name: str
    num_timesteps: int
    time_scale: float | None
    vae_name: str | None

    def __post_init__(self) -> None:
        self.preconditioning = named_preconditioning(self.preconditioning_name, self.num_timesteps, self.time_scale)
        self.levels = self.preconditioning.levels
        self._vae_files = find_auto_encoder(self.vae_name) if self.vae_name else None

    @cached_property
    def vae(self) -> Any:
        return open_auto_encoder(self._vae_files) if self._vae_files else None

    def network(self, shape: Shape, sigma: float | None, seed: int) -> nn.Module:
        """For data of that shape, and for that one level if there is one."""
        return initial_network(self.make_network, latent_shape(self.vae, shape), seed)

    def spec(self, shape: Shape, network: nn.Module) -> DenoiserSpec:
        return DenoiserSpec(
            shape=list(shape),
            network=network_name(network),
            arguments=getattr(network, "arguments", getattr(self.make_network, "keywords", {})),
            preconditioning=self.preconditioning_name,
            num_timesteps=self.num_timesteps,
            time_scale=self.time_scale,
            vae=self._vae_files.repository.location if self._vae_files else None,
            vae_weights=weights_of(self.vae) if self._vae_files else None,
        )

    def conditioning(self, network: nn.Module, labels: Tensor, label_dropout: float) -> Conditioning:
        return conditioning_of(network, labels, label_dropout)

    def check(self, data: DataSplits, ranks: Ranks) -> None:
        """Raises if training on these data must not start. Collective."""

    def described(self, provenance: Provenance) -> Provenance:
        """A run's provenance, with what the start adds to it."""
        return provenance

    def continued_in(self, checkpoint: Path) -> "Start":
        """The same start for a run that has that checkpoint."""
        return self


@dataclass
class FromModel:
    """Fine-tuning: the network, the preconditioning and the auto-encoder are those of the model `origin`."""

    origin: str | Path
    options: LoadOptions
    check_convention: bool = True
    is_own_checkpoint: bool = False

    @cached_property
    def model(self) -> Denoiser:
        model = load_with(self.origin, self.options)
        if not isinstance(model, Denoiser):
            raise InputError(f"{model.provenance.name} is a plain encoder, so there is no denoiser to train further")
        return model

    @property
    def _spec(self) -> DenoiserSpec:
        assert self.model.spec is not None
        return self.model.spec

    @cached_property
    def preconditioning(self) -> Preconditioning:
        return self._spec.make_preconditioning()

    @property
    def levels(self) -> Levels:
        """Those that it can be trained at. A bank has no network for any but its own."""
        return self.model.levels if isinstance(self.model, DenoiserBank) else self.preconditioning.levels

    @property
    def vae(self) -> Any:
        return self.model.auto_encoder if self.model.is_latent else None

    def network(self, shape: Shape, sigma: float | None, seed: int) -> nn.Module:
        model = self.model.sized_for(shape)
        name = model.provenance.name
        if model.shape != shape:
            raise InputError(f"{name} takes samples of shape {model.shape}, not {shape}; set data.resolution")
        if isinstance(model, DenoiserBank) and sigma is None:
            raise InputError(f"{name} has a network for each level; train a PerNoiseDAE, or name one of its sigmas")
        member = model.at(sigma)
        assert isinstance(member, NetworkDenoiser)
        return copy.deepcopy(member.trainable()).train()

    def spec(self, shape: Shape, network: nn.Module) -> DenoiserSpec:
        return replace(self._spec, shape=list(shape), vae_weights=None if self.vae is None else weights_of(self.vae))

    def conditioning(self, network: nn.Module, labels: Tensor, label_dropout: float) -> Conditioning:
        classes = condition_classes(network)
        if classes in (0, int(labels.max()) + 1):
            return conditioning_of(network, labels, label_dropout)
        logging.getLogger("diffprobe").warning(
            "diffprobe: the data's classes are not the model's %d, so it is trained with its null class", classes
        )
        return ClassConditioning(classes, dropout=1.0)

    def check(self, data: DataSplits, ranks: Ranks) -> None:
        require_unseen_test(self.model.provenance, data)
        if self.check_convention:
            require_right_convention(Extractor(self.model.sized_for(data.seen.shape), ranks), data.seen)

    def described(self, provenance: Provenance) -> Provenance:
        own = self.model.provenance
        return replace(
            provenance, started_from=own.started_from if self.is_own_checkpoint else own.name, prompt=own.prompt
        )

    def continued_in(self, checkpoint: Path) -> "Start":
        """The checkpoint holds everything, so the run goes on if its origin has changed or is gone."""
        options = LoadOptions(network=self.options.network, vae=self.options.vae)
        return FromModel(checkpoint, options, is_own_checkpoint=True)


Start = FromScratch | FromModel


def users_class(factory: NetworkFactory) -> type[nn.Module] | None:
    """The class that a config names as the network, unless it is built in. A checkpoint cannot ask for it."""
    kind = getattr(factory, "func", factory)
    return kind if isinstance(kind, type) and kind not in NETWORKS.values() else None
