"""Training until a held-out loss: diffusers with Adam sets the loss, and `diffprobe fit` has to reach it."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks import peers
from benchmarks.measuring import DEVICE, timed

SIDE = 16
WIDTH = 32
BATCH_SIZE = 64
WARMUP_STEPS = 62
_HELD_OUT_IMAGES = 2000
_STEPS_BETWEEN_LOOKS = 100

Predictor = Callable[[Tensor, Tensor], Tensor]


def _images() -> tuple[Tensor, Tensor]:
    from diffprobe.datasets import DataSpec

    data = DataSpec("cifar10", resolution=SIDE).open()
    return data.train.samples(), data.test.samples(slice(_HELD_OUT_IMAGES))


@torch.no_grad()
def held_out_loss(predict: Predictor, images: Tensor) -> float:
    """The error of the predicted noise under DDPM's schedule, with the same timesteps and noise for everyone."""
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    timesteps = torch.arange(len(images)) % 1000
    signal = (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)[timesteps, None, None, None]
    noisy = signal.sqrt() * images + (1 - signal).sqrt() * noise
    batches = zip(noisy.to(DEVICE).split(100), timesteps.float().to(DEVICE).split(100), strict=True)
    return float(F.mse_loss(torch.cat([predict(x, t) for x, t in batches]).cpu(), noise))


def peer(steps: int, rate: float, switch: str) -> dict[str, float]:
    """It gets the warm-up and the average of weights that ours has. Its first steps, and any compiling, are timed."""
    from diffusers import DDPMScheduler
    from diffusers.training_utils import EMAModel

    train, test = _images()
    torch.manual_seed(0)
    unet = peers.small_unet(SIDE, WIDTH, dropout=0.0)
    network, autocast = peers.switched(unet, switch)
    scheduler = DDPMScheduler()
    optimizer = torch.optim.Adam(unet.parameters(), rate)
    warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / WARMUP_STEPS))
    average = EMAModel(unet.parameters(), foreach=True)
    result: dict[str, float] = {}
    with timed(result):
        for _ in range(steps):
            clean = train[torch.randint(len(train), (BATCH_SIZE,))].to(DEVICE)
            peers.step(network, autocast, scheduler, optimizer, clean)
            warmup.step()
            average.step(unet.parameters())
    average.copy_to(unet.parameters())
    return result | {"value": held_out_loss(lambda x, t: unet.eval()(x, t).sample, test)}


def ours(most_steps: int, most_seconds: float, rate: float, loss: float) -> dict[str, float]:
    """It gives up at either limit. The looks at the held-out loss are not timed."""
    from lightning.pytorch import Callback

    from diffprobe.commands.train import TrainingCLI
    from diffprobe.workarounds.process import keep_freed_memory

    class Clock(Callback):
        def on_train_start(self, *given: Any) -> None:
            self.start = time.perf_counter()

        def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *rest: Any) -> None:
            if trainer.global_step % _STEPS_BETWEEN_LOOKS == 0:
                float(outputs["loss"])  # waits for the device
                result["seconds"] += time.perf_counter() - self.start
                result["value"] = held_out_loss(module.evaluated_network, test)
                trainer.should_stop = result["value"] <= loss or result["seconds"] > most_seconds
                self.start = time.perf_counter()

    _, test = _images()
    result = {"seconds": 0.0}
    keep_freed_memory()
    recipe = ["--config=cifar10/small", "--model.preconditioning=ddpm", "--model.optimizer=muon", f"--model.lr={rate}"]
    recipe.append("--model.network=DDPMUNet")  # the peer's architecture, at the config's size
    budget = [f"--max_samples={most_steps * BATCH_SIZE}", f"--trainer.default_root_dir=run{time.time_ns()}"]
    command = TrainingCLI("fit", [*recipe, *budget, "--probe=null", "--generalization=null"])
    command.trainer.callbacks.insert(0, Clock())  # type: ignore[attr-defined]
    command.execute()
    return result
