"""The loss, the optimiser and the frozen EMA copy."""

import copy
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar, NoReturn

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from diffprobe.denoisers import Denoiser, Provenance
from diffprobe.denoisers.checkpoint import FORMAT_VERSION, KEY
from diffprobe.denoisers.loss import denoising_loss
from diffprobe.denoisers.preconditioning import named_preconditioning
from diffprobe.denoisers.spec import DenoiserSpec, initial_network, network_name
from diffprobe.errors import InputError, require_choice, require_positive
from diffprobe.evaluation.data import HasSplits
from diffprobe.files import differences
from diffprobe.lightning_modules.resume import align_progress
from diffprobe.networks import MLP, NetworkFactory
from diffprobe.randomness import keyed, reseed, run_seed, sample_noise


class DenoisingModule(LightningModule, ABC):
    """Trains a network, built for the data's shape, to remove noise.

    Args:
        network: Makes a module `F(x, c_noise)` from the shape of a sample.
        preconditioning: ddpm, vp, edm, x0 or flow.
        num_timesteps: The length of a ddpm or flow schedule.
        sigmas: Separate noise levels to train at.
        timesteps: The same, as timesteps of a ddpm or flow schedule.
        optimizer: adam or adamw.
        lr: The learning rate.
        weight_decay: By default 0 for adam and 0.01 for adamw.
        warmup_samples: The learning rate rises linearly over this many samples.
        ema_half_life: In samples, and at most `ema_rampup` of those seen so far. By default there is no EMA.
        ema_rampup: See `ema_half_life`.
        name: The `model` column of the results.
    """

    per_level: ClassVar[bool] = False
    network: nn.Module
    ema: nn.Module

    def __init__(
        self,
        network: NetworkFactory = MLP,
        preconditioning: str = "edm",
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
    ) -> None:
        super().__init__()
        require_choice("optimizer", optimizer, ("adam", "adamw"))
        require_positive(lr=lr, ema_half_life=ema_half_life, ema_rampup=ema_rampup)
        require_positive(warmup_samples=warmup_samples or None, weight_decay=weight_decay or None)
        if isinstance(network, nn.Module):
            raise InputError("network must make a module from a shape: pass the class, or `lambda shape: module`")
        self.make_network: NetworkFactory = network
        self.schedule = preconditioning, num_timesteps
        self.preconditioning = named_preconditioning(*self.schedule)
        chosen = self.per_level or sigmas is not None or timesteps is not None
        self.sigmas = self.preconditioning.levels.grid(sigmas, timesteps) if chosen else []
        decay = 0.01 * (optimizer == "adamw") if weight_decay is None else weight_decay
        self.adam: dict[str, Any] = {"lr": lr, "weight_decay": decay, "decoupled_weight_decay": optimizer == "adamw"}
        self.warmup_samples, self.ema_half_life, self.ema_rampup = warmup_samples, ema_half_life, ema_rampup
        self.name = name or ("dae" if self.per_level else "diffusion")
        self.held_out_loss = MeanMetric(nan_strategy=float("nan"))  # "disable" would ignore the weights

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this around every hook, and nn.Module's checks on it are 5% of a small network's step.
        (object if name == "_current_fx_name" else LightningModule).__setattr__(self, name, value)

    @abstractmethod
    def draw(self, count: int, device: torch.device) -> Tensor:
        """Noise levels from the global generator, shaped as `denoising_loss` takes them."""

    def loss(self, network: nn.Module, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        return denoising_loss(network, self.preconditioning, clean, sigma, noise)

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, HasSplits):
            raise InputError("this module is built for its data; pass a diffprobe DataModule as `datamodule`")
        if self.trainer.precision in ("bf16-true", "16-true", "64-true"):
            raise InputError(f"precision {self.trainer.precision} is not supported; use 32 or bf16-mixed")
        self.data, self.batch_size, self.seed = data.splits, data.batch_size, run_seed()
        if not hasattr(self, "network"):
            shape = self.data.seen.shape
            sample = initial_network(self.make_network, shape, self.seed)
            arguments = getattr(sample, "arguments", getattr(self.make_network, "keywords", {}))
            self.spec = DenoiserSpec(
                list(shape), network_name(sample), arguments, *self.schedule, self.sigmas, self.per_level
            )
            self.network = self.spec.build(self.make_network, self.seed)
            if self.ema_half_life:
                self.ema = copy.deepcopy(self.network).requires_grad_(False).eval()

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.name, self.global_step, self.seed, len(self.data.seen), self.data.spec)

    @property
    def denoiser(self) -> Denoiser:
        """A snapshot in evaluation mode, of the EMA weights where there are any."""
        return self.spec.assemble(copy.deepcopy(getattr(self, "ema", self.network)), self.provenance).eval()

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        clean, trainer = batch[0], self.trainer
        part = batch_idx % trainer.accumulate_grad_batches * trainer.world_size + trainer.global_rank
        reseed(clean.device, self.seed, "training", trainer.global_step, part)  # keys dropout as well
        return self.loss(self.network, clean, self.draw(len(clean), clean.device), torch.randn_like(clean))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = torch.optim.Adam(self.network.parameters(), fused=True, **self.adam)
        if self.device.type == "cpu":  # this check looks for a GPU driver on every step
            optimizer._accelerator_graph_capture_health_check = lambda: None  # type: ignore[method-assign]
        return optimizer

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        for weight in optimizer.param_groups[0]["params"]:  # `zero_grad` without its profiler and compiler hooks
            weight.grad = None

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        seen = self.trainer.global_step * self.batch_size
        if self.warmup_samples:
            optimizer.param_groups[0]["lr"] = self.adam["lr"] * min(1, (seen + self.batch_size) / self.warmup_samples)
        optimizer.step(closure=optimizer_closure)
        if self.ema_half_life:
            half_life = max(min(self.ema_half_life, self.ema_rampup * seen), 1e-8)
            self._average(1 - 0.5 ** (self.batch_size / half_life))

    @torch.no_grad()
    def _average(self, weight: float) -> None:
        torch._foreach_lerp_(list(self.ema.parameters()), list(self.network.parameters()), weight)
        for kept, current in zip(self.ema.buffers(), self.network.buffers(), strict=True):
            kept.copy_(current)

    def validation_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> None:
        clean, ids = batch[0], batch[2].cpu()
        if len(clean):
            with keyed(self.seed, "held-out levels"):
                sigma = self.draw(4096, torch.device("cpu"))
            sigma = sigma if self.per_level else sigma[ids % len(sigma)]
            noise = sample_noise(ids, clean.shape[1:], self.seed, "held-out noise")
            loss = self.loss(getattr(self, "ema", self.network), clean, sigma.to(clean), noise.to(clean))
            self.held_out_loss.update(loss, len(clean))

    def on_validation_epoch_end(self) -> None:
        self.log("test_loss" if self.trainer.testing else "val_loss", self.held_out_loss.compute())
        self.held_out_loss.reset()

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end

    def on_predict_start(self) -> None:
        self._predictor = [self.denoiser]  # in a list, to keep it out of the state dict

    def predict_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> dict[str, Tensor]:
        """`features` (B, levels, C) of clean input at the bottleneck, with `labels` and `ids`; empty for no input."""
        (denoiser,), (clean, labels, ids) = self._predictor, batch
        if not len(clean):
            return {}
        outputs = [denoiser.run(clean, sigma, ["bottleneck"], posterior=False) for sigma in denoiser.levels.grid()]
        features = torch.stack([value for output in outputs for value in output.features.values()], 1)
        return {"features": features, "labels": labels, "ids": ids}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        batches = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        checkpoint[KEY] = {
            "format_version": FORMAT_VERSION,
            "denoiser": asdict(self.spec),
            "provenance": asdict(self.provenance),
            "weights": "ema" if self.ema_half_life else "network",
            "training_data": self.data.seen.fingerprint,
            "steps_per_epoch": int(-(-batches // 1)) if batches < float("inf") else None,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if KEY not in checkpoint:
            raise InputError("the checkpoint was not written by diffprobe")
        stored = checkpoint[KEY]
        changes = differences(stored["denoiser"], asdict(self.spec))
        changes += differences(stored["weights"] == "ema", bool(self.ema_half_life), "EMA")
        if changes:
            raise InputError(f"the checkpoint is of another model: {'; '.join(changes)}")
        if self.trainer.state.fn == "fit":
            if stored["training_data"] != self.data.seen.fingerprint:
                raise InputError("the training data have changed since the checkpoint; train in a new folder")
            for state in checkpoint.get("optimizer_states", ()):  # the config's settings hold, not the file's
                state["param_groups"][0].update(self.adam)
            align_progress(checkpoint, stored["steps_per_epoch"], self.trainer.accumulate_grad_batches)

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[override]
        raise InputError("load_from_checkpoint would import what the file names; use diffprobe.load")
