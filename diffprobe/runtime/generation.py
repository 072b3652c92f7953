"""Generated samples."""

from functools import partial

import torch
from torch import Tensor

from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.sampling import SAMPLERS, schedule
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, RunError, require_choice
from diffprobe.randomness import sample_noise
from diffprobe.runtime.extraction import Extractor


def sampling_levels(model: Encoder, sampler: str = "heun", steps: int | None = None) -> list[float]:
    """The levels that the sampler visits. It raises if the model cannot sample."""
    require_choice("sampler", sampler, SAMPLERS)
    if not isinstance(model, Denoiser):
        raise InputError(f"sampling needs a diffusion model, and {model.provenance.name} is a plain encoder")
    return schedule(model.levels, sampler, steps)


def generate(extractor: Extractor, count: int, sampler: str = "heun", steps: int | None = None) -> Tensor:
    """(count, ...) in data space; images are clipped to [-1, 1]. Sample i depends only on i and the seed."""
    encoder = extractor.encoder
    sigmas = sampling_levels(encoder, sampler, steps)
    model = extractor.model()

    def generate_batch(rows: slice) -> Tensor:
        ids = torch.arange(rows.start, rows.stop)

        def noise(step: int) -> Tensor:
            return sample_noise(ids, encoder.encoded_shape, extractor.seed, "sampling", step).to(model.device)

        denoise = partial(model.denoise, condition=extractor.conditions.of_generated(ids))
        x = model.decode(SAMPLERS[sampler](denoise, sigmas, noise))
        if not x.isfinite().all():
            raise RunError(f"sampling from {encoder.provenance.name} gave NaN or infinite values")
        return x.clamp(-1, 1) if x.ndim == 4 else x

    return extractor.batcher.map_one(count, generate_batch, extractor.advance)
