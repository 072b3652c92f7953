"""The callbacks that users list. Each only describes what it wants; the run's `Evaluator` does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from diffprobe.callbacks.evaluator import Request
from diffprobe.callbacks.tasks import MapsTask, SamplesTask, Schedule, SweepTask
from diffprobe.denoisers.sampling import SAMPLERS
from diffprobe.errors import checks_init_keywords, require_choice, require_count
from diffprobe.metrics import FrechetDistance, KernelDistance, csnr, generalization
from diffprobe.metrics.reference_network import DEFAULT_ENCODER
from diffprobe.sweeps.feature_maps import PictureOptions
from diffprobe.sweeps.options import SweepOptions


@checks_init_keywords
@dataclass(eq=False)
class LinearProbe(SweepOptions, Request):
    """Probe accuracy over noise levels, or any other metrics. It takes the options of `diffprobe.sweep` too.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to probe on. By default the DataModule's.
        resolution: Scale those data to this size, and run the network at it.
    """

    every_n_epochs: int = 1
    every_n_steps: int | None = None
    data: Any = None
    resolution: int | list[int] | None = None

    def task(self, others: Sequence[Request]) -> SweepTask:
        schedule = Schedule(self.every_n_epochs, self.every_n_steps)
        return SweepTask("LinearProbe", schedule, self.data, self.changed(), self.resolution)


@checks_init_keywords
@dataclass(eq=False)
class CSNR(Request):
    """The CSNR of the posterior over noise levels. What is not given here is as in the first LinearProbe, if any.

    Args:
        every_n_epochs: How often.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to measure on.
        sigmas: Noise levels.
        timesteps: Noise levels as timesteps.
        test_size: Test samples.
    """

    every_n_epochs: int | None = None
    every_n_steps: int | None = None
    data: Any = None
    sigmas: list[float] | None = None
    timesteps: list[int] | None = None
    test_size: int | None = None

    def task(self, others: Sequence[Request]) -> SweepTask:
        probes = [other for other in others if isinstance(other, LinearProbe)]
        like = (probes[0] if probes else LinearProbe()).task(others)
        schedule = like.schedule
        if self.every_n_epochs is not None or self.every_n_steps is not None:
            schedule = Schedule(1 if self.every_n_epochs is None else self.every_n_epochs, self.every_n_steps)
        options = like.options.changed(metrics=[csnr.CSNR.name], export=False)
        if self.sigmas is not None or self.timesteps is not None:
            options = options.changed(sigmas=self.sigmas, timesteps=self.timesteps)
        if self.test_size is not None:
            options = options.changed(test_size=self.test_size)
        return SweepTask("CSNR", schedule, like.data if self.data is None else self.data, options, like.resolution)


@checks_init_keywords
@dataclass(eq=False)
class GeneralizationScore(Request):
    """The share of samples that copy no training sample, and a picture of samples above their nearest.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: The training data as a name, folder or .npz, in a module that has no diffprobe DataModule.
        samples: How many are generated.
        descriptor: pixels, timm/NAME, or the path of SSCD's TorchScript file.
        condition: For a conditional model: one class, or `labels` for the classes in turn. By default the null one.
    """

    every_n_epochs: int = 50
    every_n_steps: int | None = None
    data: Any = None
    samples: int = 1000
    descriptor: str = "pixels"
    condition: Any = None

    def task(self, others: Sequence[Request]) -> SweepTask:
        options = SweepOptions(
            metrics=[generalization.GeneralizationScore.name],
            samples=self.samples,
            descriptor=self.descriptor,
            condition=self.condition,
        )
        return SweepTask("GeneralizationScore", Schedule(self.every_n_epochs, self.every_n_steps), self.data, options)


@checks_init_keywords
@dataclass(eq=False)
class SampleQuality(Request):
    """The Fréchet and kernel distances of samples to the training data.

    It takes the very samples of a GeneralizationScore that is due at the same step with the same count.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: The training data as a name, folder or .npz, in a module that has no diffprobe DataModule.
        samples: How many are generated.
        encoder: In whose features: a pretrained encoder, inception or pixels.
        real_samples: The most training images to compare with. By default as many as are generated.
        condition: As for GeneralizationScore.
    """

    every_n_epochs: int = 50
    every_n_steps: int | None = None
    data: Any = None
    samples: int = 1000
    encoder: Any = DEFAULT_ENCODER
    real_samples: int | None = None
    condition: Any = None

    def task(self, others: Sequence[Request]) -> SweepTask:
        options = SweepOptions(
            metrics=[FrechetDistance.name, KernelDistance.name],
            samples=self.samples,
            encoder=self.encoder,
            real_samples=self.real_samples,
            condition=self.condition,
        )
        return SweepTask("SampleQuality", Schedule(self.every_n_epochs, self.every_n_steps), self.data, options)


@checks_init_keywords
@dataclass(eq=False)
class FeatureMaps(PictureOptions, Request):
    """The picture that `diffprobe show` draws, of the same images each time. It takes that command's options too.

    Args:
        every_n_epochs: How often. The end of training is always drawn.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to take the images from. By default the DataModule's.
        resolution: Scale them to this size, and run the network at it.
    """

    every_n_epochs: int = 10
    every_n_steps: int | None = None
    data: Any = None
    resolution: int | list[int] | None = None

    def task(self, others: Sequence[Request]) -> MapsTask:
        schedule = Schedule(self.every_n_epochs, self.every_n_steps)
        return MapsTask(schedule, self.data, PictureOptions.taken_from(vars(self)), self.resolution)


@checks_init_keywords
@dataclass(eq=False)
class SampleGrid(Request):
    """A grid of samples from the same noise each time.

    Args:
        every_n_epochs: How often. The end of training is always drawn.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: Not used: sampling needs no data.
        samples: How many.
        sampler: heun or ancestral.
        steps: Noise levels that the sampler visits.
        condition: As for GeneralizationScore.
    """

    every_n_epochs: int = 10
    every_n_steps: int | None = None
    data: Any = None
    samples: int = 64
    sampler: str = "heun"
    steps: int | None = None
    condition: Any = None

    def task(self, others: Sequence[Request]) -> SamplesTask:
        require_choice("sampler", self.sampler, SAMPLERS)
        require_count(samples=self.samples)
        schedule = Schedule(self.every_n_epochs, self.every_n_steps)
        return SamplesTask(schedule, self.samples, self.sampler, self.steps, self.condition)
