"""What training a diffusion model and training DAEs have in common: everything but the noise distribution."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from diffprobe.datasets.splits import HasSplits, Split
from diffprobe.datasets.training_data import require_unseen_test
from diffprobe.datasets.training_samples import EncodedSamples, PlainSamples, TrainingSamples
from diffprobe.denoisers import Denoiser, NoiseDistribution, Preconditioning
from diffprobe.denoisers.checkpoint import FORMAT_VERSION, KEY
from diffprobe.denoisers.latent import latent_shape, to_latents
from diffprobe.denoisers.loss import NoisyBatch, denoising_loss
from diffprobe.denoisers.network import tolerates_bf16
from diffprobe.denoisers.spec import DenoiserSpec
from diffprobe.denoisers.weightings import as_weighting
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, checks_keywords, require_positive, require_share
from diffprobe.files import described, differences
from diffprobe.lightning_modules.batch_splitting import split_to_fit
from diffprobe.lightning_modules.compiling import compile_in_place, repays_compiling
from diffprobe.lightning_modules.ema import MovingAverage
from diffprobe.lightning_modules.loss_terms import LossTerm, LossTerms
from diffprobe.lightning_modules.muon import hidden_matrices
from diffprobe.lightning_modules.optimizers import OptimizerChoice
from diffprobe.lightning_modules.starts import DEFAULT_PRECONDITIONING, FromModel, FromScratch, Start, users_class
from diffprobe.lightning_modules.trainer_checks import check_trainer, check_whole_steps
from diffprobe.loading.options import LoadOptions
from diffprobe.networks import MLP, NetworkFactory
from diffprobe.networks.groups import group
from diffprobe.randomness import keyed, reseed, run_seed, sample_noise
from diffprobe.runtime.cache import FeatureCache
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.ranks import Ranks
from diffprobe.workarounds import step_overhead
from diffprobe.workarounds.lightning_internals import align_progress

_HELD_OUT_LEVELS = 4096


class DenoisingModule(step_overhead.CheapHookNames, LightningModule, ABC):
    """Trains a network, built for the data's shape, to remove noise.

    Args:
        network: Makes a module `F(x, c_noise)` from the shape of a sample.
        preconditioning: ddpm, vp, ve, edm, x0, flow, sit or repa. By default edm, or that of `init_from`.
        num_timesteps: The length of a ddpm or flow schedule.
        sigmas: Separate noise levels to train at.
        timesteps: The same, as timesteps of a ddpm or flow schedule.
        optimizer: adam, adamw or muon.
        lr: The learning rate.
        weight_decay: By default 0.01 for adamw, and otherwise 0.
        warmup_samples: The learning rate rises linearly over this many samples.
        ema_half_life: In samples, and at most `ema_rampup` of those seen so far. By default there is no EMA.
        ema_rampup: See `ema_half_life`.
        name: The `model` column of the results.
        label_dropout: For a network with classes: the share of samples that get the null class in place of theirs.
        loss_terms: Terms on hidden layers that are added to the denoising loss.
        noise: The distribution of sigma: LogNormal, LogUniform or UniformFlowTime. By default the preconditioning's.
        weighting: Of the error at each level: x0, noise, v, velocity, edm, min_snr, or module.function of sigma. By
            default a plain squared error on what the network predicts.
        time_scale: With flow, sit or repa: the network's time runs from 0 to this.
        vae: The hub id or folder of a frozen auto-encoder, in whose latents the network is trained.
        init_from: Train this model further: anything that `diffprobe.load` opens. It brings its own network.
        prompt: If that model takes text: the text for all samples.
        check_convention: Stop if that model denoises clearly better under another preconditioning.
        compile_network: Use torch.compile. By default only for a long run of a built-in network in bf16 on a GPU.
    """

    per_level: ClassVar[bool] = False
    network: nn.Module
    ema: nn.Module

    @checks_keywords
    def __init__(
        self,
        network: NetworkFactory = MLP,
        preconditioning: str | None = None,
        num_timesteps: int = 1000,
        sigmas: list[float] | None = None,
        timesteps: list[int] | None = None,
        optimizer: str = "adam",
        lr: float = 1e-3,
        weight_decay: float | None = None,
        warmup_samples: int = 0,
        ema_half_life: int | None = None,
        ema_rampup: float = 0.05,
        name: str | None = None,
        label_dropout: float = 0.1,
        loss_terms: list[LossTerm] | None = None,
        noise: NoiseDistribution | None = None,
        weighting: str | None = None,
        time_scale: float | None = None,
        vae: str | None = None,
        init_from: str | None = None,
        prompt: str | None = None,
        check_convention: bool = True,
        compile_network: bool | None = None,
    ) -> None:
        super().__init__()
        require_positive(ema_half_life=ema_half_life, ema_rampup=ema_rampup)
        require_positive(warmup_samples=warmup_samples or None)
        require_share(label_dropout=label_dropout)
        if isinstance(network, nn.Module):
            raise InputError("network must make a module from a shape: pass the class, or `lambda shape: module`")
        if noise is not None and (self.per_level or sigmas is not None or timesteps is not None):
            raise InputError("noise is a continuum of levels, so it goes with neither DAEs nor sigmas or timesteps")
        self.name = name or ("dae" if self.per_level else "diffusion")
        self.noise = noise
        self.weighting = None if weighting is None else as_weighting(weighting)
        self._asked_levels = (sigmas, timesteps)

        self.start: Start
        if init_from is not None:
            options = LoadOptions(preconditioning, users_class(network), vae, time_scale, prompt)
            self.start = FromModel(init_from, options, check_convention)
        elif prompt is not None:
            raise InputError("prompt is for a text-conditioned model that init_from names")
        else:
            self.start = FromScratch(
                network, preconditioning or DEFAULT_PRECONDITIONING, num_timesteps, time_scale, vae
            )

        self.optimizer_choice = OptimizerChoice(optimizer, lr, weight_decay)
        self.compile_network = compile_network
        self.warmup_samples = warmup_samples
        self.moving_average = MovingAverage(ema_half_life, ema_rampup) if ema_half_life else None
        self.label_dropout = label_dropout
        self.loss_terms = LossTerms(loss_terms)
        self.held_out_loss = MeanMetric(nan_strategy=float("nan"))  # "disable" would ignore the weights

    @property
    def preconditioning(self) -> Preconditioning:
        return self.start.preconditioning

    @cached_property
    def sigmas(self) -> list[float]:
        """The separate levels that it trains at, if any."""
        if not self.per_level and self._asked_levels == (None, None):
            return []
        return self.start.levels.grid(*self._asked_levels)

    @abstractmethod
    def draw(self, count: int, device: torch.device) -> Tensor:
        """Noise levels from the global generator, shaped as in a `NoisyBatch`."""

    def loss(self, network: nn.Module, batch: NoisyBatch) -> Tensor:
        """The denoising loss alone."""
        return denoising_loss(network, self.preconditioning, batch, self.weighting)

    # Building

    def configure_callbacks(self) -> list[Callback]:
        check_trainer(self.trainer)  # this hook comes before any callback's own setup
        return []

    def setup(self, stage: str) -> None:
        datamodule = getattr(self.trainer, "datamodule", None)
        if not isinstance(datamodule, HasSplits):
            raise InputError("this module is built for its data; pass a diffprobe DataModule as `datamodule`")
        self._of_checkpoint: Provenance | None = None
        self.data = datamodule.splits
        self.batch_size = datamodule.batch_size
        self.seed = run_seed()
        if not hasattr(self, "network"):
            self._build()
        if stage == "fit":
            split_to_fit(self, self.trainer)

    def _build(self) -> None:
        shape = self.data.seen.shape
        levels = self._level_of_each_network
        networks = [self.start.network(shape, sigma, self.seed) for sigma in levels]
        self.conditioning = self.start.conditioning(networks[0], self.data.seen.labels, self.label_dropout)
        self.spec = replace(self.start.spec(shape, networks[0]), sigmas=self.sigmas, per_level=self.per_level)
        self.start.check(self.data, Ranks.of(self.trainer))
        self.network = group(networks) if self.per_level else networks[0]
        if self.moving_average:
            self.ema = copy.deepcopy(self.network).requires_grad_(False).eval()
        if self.loss_terms:
            self.loss_terms.find_taps(self.spec.assemble(self.network, Provenance(self.name), self.start.vae))

    @property
    def _level_of_each_network(self) -> Sequence[float | None]:
        return self.sigmas if self.per_level or len(self.sigmas) == 1 else [None]

    def continue_in(self, checkpoint: Path) -> None:
        """Says, before `setup`, that this checkpoint is about to be restored."""
        self.start = self.start.continued_in(checkpoint)

    def tolerates_bf16(self, shape: tuple[int, ...]) -> bool:
        return tolerates_bf16(self.start.network(shape, self._level_of_each_network[0], 0), self.preconditioning)

    @property
    def provenance(self) -> Provenance:
        seen = self.data.seen
        own = Provenance(self.name, self.global_step, self.seed, len(seen), self.data.spec, seen.fingerprint)
        return self._of_checkpoint or self.start.described(own)

    @property
    def evaluated_network(self) -> nn.Module:
        return self.ema if self.moving_average else self.network

    @property
    def denoiser(self) -> Denoiser:
        """A snapshot in evaluation mode, of the EMA weights where there are any."""
        return self.spec.assemble(copy.deepcopy(self.evaluated_network), self.provenance, self._vae).eval()

    # Latents

    @property
    def _vae(self) -> Any:
        """It is no submodule, so that it stays out of the checkpoints and is not moved with the module."""
        return None if self.start.vae is None else self.start.vae.to(self.device)

    def training_samples(self, split: Split, mirrored: bool) -> TrainingSamples:
        """What a DataModule's batches are read from. Collective."""
        if self.start.vae is None:
            return PlainSamples(split)
        with keyed("latents"):
            extractor = Extractor(self.denoiser, Ranks.of(self.trainer), cache=FeatureCache())
            latents = extractor.latents_of(split)
            return EncodedSamples(latents, extractor.latents_of(split, mirrored=True) if mirrored else None)

    @torch.no_grad()
    def _encoded(self, batch: Tensor) -> Tensor:
        """In the space where noise is added. A batch may come that way."""
        if self.start.vae is None or list(batch.shape[1:]) != self.spec.shape:
            return batch
        return to_latents(self._vae, batch)

    # Training

    def on_train_start(self) -> None:
        check_whole_steps(self.trainer)
        if self._compiles():
            compile_in_place(self.network)

    def _compiles(self) -> bool:
        if self.compile_network is None:
            return not self.loss_terms and repays_compiling(self.network, self.trainer)
        return self.compile_network

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        clean, labels = batch
        trainer = self.trainer
        part = batch_idx % trainer.accumulate_grad_batches * trainer.world_size + trainer.global_rank
        parts = trainer.accumulate_grad_batches * trainer.world_size
        reseed(clean.device, self.seed, "training", trainer.global_step, 0)  # keys dropout as well
        noisy_batch = self.noised(clean, labels, part, parts)
        if part:
            reseed(clean.device, self.seed, "training", trainer.global_step, part)
        return self.training_loss(noisy_batch)

    def noised(self, clean: Tensor, labels: Tensor, part: int = 0, parts: int = 1) -> NoisyBatch:
        """One of a step's equal parts. All of the step is drawn, so the gradient is the same however it is divided."""
        clean = self._encoded(clean)
        count = parts * len(clean)
        rows = slice(part * len(clean), (part + 1) * len(clean))
        sigma = self.draw(count, clean.device)
        noise = torch.randn(count, *clean.shape[1:], dtype=clean.dtype, device=clean.device)
        condition = self.conditioning.for_training(labels if parts == 1 else labels.repeat(parts))
        if parts == 1:
            return NoisyBatch(clean, labels, sigma, noise, condition)
        sigma = sigma if self.per_level else sigma[rows]
        return NoisyBatch(clean, labels, sigma, noise[rows].clone(), None if condition is None else condition[rows])

    def training_loss(self, batch: NoisyBatch) -> Tensor:
        if self.loss_terms:
            return self.loss_terms.added_to(self.loss, self.network, batch)
        return self.loss(self.network, batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        weights = [*self.network.parameters(), *self.loss_terms.parameters()]
        channels = latent_shape(self.start.vae, self.spec.shape)[0]
        optimizer = self.optimizer_choice.build(weights, hidden_matrices(self.network, channels), self.trainer)
        if self.device.type == "cpu":
            step_overhead.skip_gpu_check(optimizer)
        return optimizer

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        step_overhead.drop_gradients(optimizer)

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        seen = self.trainer.global_step * self.batch_size
        if self.warmup_samples:
            warmth = min(1, (seen + self.batch_size) / self.warmup_samples)
            optimizer.param_groups[0]["lr"] = self.optimizer_choice.lr * warmth
        optimizer.step(closure=optimizer_closure)
        if self.moving_average:
            self.moving_average.update(self.ema, self.network, seen, self.batch_size)

    # Validation, test and prediction

    def validation_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> None:
        """Each sample's level and noise depend only on its id. A conditional network gets its null class."""
        clean, labels, ids = batch
        if not len(clean):
            return
        clean = self._encoded(clean)
        ids = ids.cpu()
        with keyed(self.seed, "held-out levels"):
            sigma = self.draw(_HELD_OUT_LEVELS, torch.device("cpu"))
        if not self.per_level:
            sigma = sigma[ids % _HELD_OUT_LEVELS]
        noise = sample_noise(ids, clean.shape[1:], self.seed, "held-out noise")
        condition = self.conditioning.for_held_out(labels)
        loss = self.loss(self.evaluated_network, NoisyBatch(clean, labels, sigma.to(clean), noise.to(clean), condition))
        self.held_out_loss.update(loss, len(clean))

    def on_validation_epoch_end(self) -> None:
        self.log("test_loss" if self.trainer.testing else "val_loss", self.held_out_loss.compute())
        self.held_out_loss.reset()

    def test_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def on_predict_start(self) -> None:
        snapshot = self.denoiser
        self._predict = snapshot.features  # a method, since a submodule would enter the state dict
        self.prediction_sigmas = snapshot.levels.grid()

    def predict_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> dict[str, Tensor]:
        """`features` (B, levels, C) of clean input at the bottleneck, with `labels` and `ids`; empty for no input."""
        clean, labels, ids = batch
        if not len(clean):
            return {}
        by_level = []
        for sigma in self.prediction_sigmas:
            (features,) = self._predict(clean, sigma, batch_size=len(clean)).values()
            by_level.append(features)
        return {"features": torch.stack(by_level, 1), "labels": labels, "ids": ids}

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        steps = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        checkpoint[KEY] = {
            "format_version": FORMAT_VERSION,
            "denoiser": asdict(self.spec),
            **self.provenance.for_checkpoint(),
            "weights": "ema" if self.moving_average else "network",
            "steps_per_epoch": math.ceil(steps) if math.isfinite(steps) else None,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if KEY not in checkpoint:
            raise InputError("the checkpoint was not written by diffprobe")
        stored = checkpoint[KEY]
        self._check_same_model(stored, checkpoint["state_dict"])
        if self.trainer.state.fn != "fit":
            # The checkpoint says how these weights were trained, whatever the config says now.
            self._of_checkpoint = Provenance.of_checkpoint(stored)
            require_unseen_test(self._of_checkpoint, self.data)
            return
        if stored["training_data"] != self.data.seen.fingerprint:
            raise InputError("the training data have changed since the checkpoint; train in a new folder")
        for state in checkpoint.get("optimizer_states", ()):  # the config's settings hold, not the file's
            state["param_groups"][0].update(self.optimizer_choice.settings(self.trainer))
        align_progress(checkpoint, stored["steps_per_epoch"], self.trainer.accumulate_grad_batches)

    def _check_same_model(self, stored: dict[str, Any], state: dict[str, Tensor]) -> None:
        spec = replace(DenoiserSpec(**stored["denoiser"]), vae=self.spec.vae)  # it is known by its weights
        before = asdict(spec) | {"EMA": stored["weights"] == "ema", "loss terms' weights": _term_weights(state)}
        now = asdict(self.spec) | {
            "EMA": self.moving_average is not None,
            "loss terms' weights": _term_weights(self.state_dict()),
        }
        changes = differences(before, now)
        if changes:
            raise InputError(f"the checkpoint is of another model: {described(changes)}")

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[override]
        raise InputError("load_from_checkpoint would import what the file names; use diffprobe.load")


def _term_weights(state: dict[str, Tensor]) -> list[str]:
    return [name for name in state if name.startswith("loss_terms.")]
