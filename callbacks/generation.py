"""Samples during training, and whether they are copies."""

from typing import Any

import torch
from lightning.pytorch import Trainer

from diffprobe.callbacks.evaluation import Periodic, results_folder, writers
from diffprobe.callbacks.probes import publish
from diffprobe.callbacks.recording import Recorded
from diffprobe.denoisers.sampling import SAMPLERS, schedule
from diffprobe.errors import InputError, require_choice
from diffprobe.evaluation.generation import generate
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.scoring import GENERALIZATION
from diffprobe.evaluation.setting import Setting
from diffprobe.figures.pictures import mosaic, save_picture


def _show(trainer: Trainer, name: str, images: torch.Tensor, columns: int) -> None:
    if trainer.is_global_zero and images.ndim == 4:
        picture = mosaic(images, columns)
        save_picture(picture, results_folder(trainer) / f"{name}.png")
        for writer in writers(trainer):
            writer.add_image(name, picture, trainer.global_step, dataformats="HWC")


class GeneralizationScore(Recorded):
    """The share of samples that copy no training sample, and a picture of samples above their nearest.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: The training data as a name, folder or .npz, in a module that has no diffprobe DataModule.
        samples: How many are generated.
        descriptor: pixels, timm/NAME, or the path of SSCD's TorchScript file.
    """

    def __init__(
        self,
        every_n_epochs: int = 50,
        every_n_steps: int | None = None,
        data: Any = None,
        samples: int = 1000,
        descriptor: str = "pixels",
    ) -> None:
        options = SweepOptions(metrics=[GENERALIZATION], samples=samples, descriptor=descriptor)
        super().__init__(every_n_epochs, every_n_steps, data, options)

    def evaluate(self, trainer: Trainer, setting: Setting) -> None:
        table, comparison = self.record(trainer, setting)
        if copies := comparison.main.copies:
            publish(trainer, table)
            pairs = torch.cat([copies.samples[:16], setting.data.seen.samples(copies.nearest[:16])])
            _show(trainer, "nearest_training_images", pairs, len(pairs) // 2)


class SampleGrid(Periodic):
    """A grid of samples from the same noise each time.

    Args:
        every_n_epochs: How often. The end of training is always drawn.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: As for GeneralizationScore.
        samples: How many.
        sampler: heun or ancestral.
        steps: Noise levels that the sampler visits.
    """

    def __init__(
        self,
        every_n_epochs: int = 10,
        every_n_steps: int | None = None,
        data: Any = None,
        samples: int = 64,
        sampler: str = "heun",
        steps: int | None = None,
    ) -> None:
        require_choice("sampler", sampler, SAMPLERS)
        super().__init__(every_n_epochs, every_n_steps, data, SweepOptions(samples=samples))
        self.sampler, self.steps = sampler, steps

    def check(self, setting: Setting) -> None:
        schedule(setting.denoiser.levels, self.sampler, self.steps)
        if len(setting.denoiser.shape) != 3:
            raise InputError("SampleGrid draws images, and these data are vectors")

    def evaluate(self, trainer: Trainer, setting: Setting) -> None:
        finished_before = trainer.state.fn == "fit" and not self.training
        if not (finished_before and setting.ranks.once((results_folder(trainer) / "samples.png").exists)):
            _show(trainer, "samples", generate(setting.extractor, self.options.samples, self.sampler, self.steps), 8)
