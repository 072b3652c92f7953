"""Generated samples."""

from functools import partial

import torch
from torch import Tensor

from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.sampling import SAMPLERS, schedule
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, require_choice
from diffprobe.randomness import sample_noise
from diffprobe.runtime.batching import finite, joined
from diffprobe.runtime.extraction import Extractor
from diffprobe.transfer import sent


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

    def generate_batch(rows: slice) -> list[Tensor]:
        ids = torch.arange(rows.start, rows.stop)

        def noise(step: int) -> Tensor:
            return sent(sample_noise(ids, encoder.encoded_shape, extractor.seed, "sampling", step), model.device)

        denoise = partial(model.denoise, condition=extractor.conditions.of_generated(ids))
        return [model.decode(SAMPLERS[sampler](denoise, sigmas, noise))]

    batches = extractor.batcher.each(count, generate_batch, extractor.advance)
    (x,) = joined(finite(batches, f"sampling from {encoder.provenance.name} gave NaN or infinite values"), count)
    return x.clamp_(-1, 1) if x.ndim == 4 else x
