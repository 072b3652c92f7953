"""Generated samples, and whether they copy the training set."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from diffprobe.denoisers.sampling import SAMPLERS, schedule
from diffprobe.errors import InputError, RunError, require_choice
from diffprobe.evaluation.data import DataSplits, Split
from diffprobe.evaluation.extraction import Arrays, Extractor
from diffprobe.metrics.descriptors import Descriptor
from diffprobe.metrics.memorization import NEIGHBOURS, best_similarity, nearest, pixel_copies
from diffprobe.randomness import sample_noise


def generate(extractor: Extractor, count: int, sampler: str = "heun", steps: int | None = None) -> Tensor:
    """(count, ...) in data space; images are clipped to [-1, 1]. Sample i depends only on i and the seed."""
    require_choice("sampler", sampler, SAMPLERS)
    denoiser = extractor.denoiser
    sigmas, frozen = schedule(denoiser.levels, sampler, steps), extractor.frozen()

    def batch(rows: slice) -> Arrays:
        def noise(step: int) -> Tensor:
            ids = torch.arange(rows.start, rows.stop)
            return sample_noise(ids, denoiser.noised_shape, extractor.seed, "sampling", step).to(frozen.device)

        x = frozen.decode(SAMPLERS[sampler](frozen.denoise, sigmas, noise))
        if not x.isfinite().all():
            raise RunError(f"sampling from {denoiser.provenance.name} gave NaN or infinite values")
        return {"samples": x.clamp(-1, 1) if x.ndim == 4 else x}

    return extractor.batched(count, batch)["samples"]


@dataclass(frozen=True)
class Copies:
    """For each of the `samples`: whether it is `copied`, and the row of its `nearest` training sample."""

    samples: Tensor
    copied: Tensor
    nearest: Tensor


class CopyFinder:
    """Compares samples with what the denoiser was trained on."""

    def __init__(self, extractor: Extractor, data: DataSplits, descriptor: str = "pixels") -> None:
        self.extractor, self.data, self.device = extractor, data, extractor.ranks.device
        if len(data.seen) < 2 or (descriptor != "pixels" and len(data.seen.shape) != 3):
            raise InputError("the generalization score needs two or more training samples; a descriptor, images")
        self.descriptor = None if descriptor == "pixels" else Descriptor(descriptor, self.device)

    def __call__(self, samples: Tensor) -> Copies:
        if self.descriptor:
            return self._by_descriptor(samples, self.descriptor)
        ranks = self.extractor.ranks
        parts = samples.split(min(10000, -(-len(samples) // ranks.world)))
        copied, rows = zip(*ranks.share([partial(self._by_pixels, part) for part in parts]), strict=True)
        return Copies(samples, torch.cat(copied), torch.cat(rows))

    def _by_pixels(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        chunks = self.data.seen.chunks(max(1, min(2048, 2**24 // samples[0].numel())))
        distances, rows = nearest(samples.to(self.device), chunks, NEIGHBOURS, self.data.mirrored)
        return pixel_copies(distances).cpu(), rows[:, 0].cpu()

    def _by_descriptor(self, samples: Tensor, describe: Descriptor) -> Copies:
        def described(source: Split | Tensor, flip: bool = False) -> Tensor:
            def batch(rows: slice) -> Arrays:
                x = (source.samples(rows) if isinstance(source, Split) else source[rows]).to(self.device)
                return {"descriptor": describe(x.flip(-1) if flip else x)}

            return self.extractor.batched(len(source), batch, counted=False)["descriptor"]

        seen, test = self.data.seen, self.data.test
        bank = torch.cat([described(seen, flip) for flip in (False, True)[: 1 + self.data.mirrored]])
        threshold = describe.threshold
        if threshold is None:  # one held-out real image in a hundred counts as a copy
            if not len(test):
                raise InputError(
                    f"a timm descriptor needs held-out images for its threshold; {self.data.name} has none"
                )
            real = described(self.data.limited(test, min(len(test), 2000), "test_size"))
            threshold = float(best_similarity(real, bank)[0].quantile(0.99))
        similarity, rows = best_similarity(described(samples), bank)
        return Copies(samples, similarity > threshold, rows % len(seen))
