"""The callbacks that users list. Each only describes what it wants; the run's `Evaluator` does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from diffprobe.callbacks.evaluator import Request
from diffprobe.callbacks.tasks import SamplesTask, Schedule, SweepTask
from diffprobe.denoisers.sampling import SAMPLERS
from diffprobe.errors import checks_init_keywords, require_choice, require_count
from diffprobe.metrics import csnr, generalization
from diffprobe.sweeps.options import SweepOptions


@checks_init_keywords
@dataclass(eq=False)
class LinearProbe(SweepOptions, Request):
    """Probe accuracy over noise levels, or any other metrics. It takes the options of `diffprobe.sweep` too.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to probe on. By default the DataModule's.
    """

    every_n_epochs: int = 1
    every_n_steps: int | None = None
    data: Any = None

    def task(self, others: Sequence[Request]) -> SweepTask:
        return SweepTask("LinearProbe", Schedule(self.every_n_epochs, self.every_n_steps), self.data, self.changed())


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
        return SweepTask("CSNR", schedule, like.data if self.data is None else self.data, options)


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
