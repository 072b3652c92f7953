"""Forward passes over a split: batched, shared among the ranks, and cached."""

import math
import tempfile
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from diffprobe.denoisers import Denoiser
from diffprobe.errors import RunError
from diffprobe.evaluation.cache import FeatureCache, fingerprint
from diffprobe.evaluation.data import Split
from diffprobe.evaluation.inference import Frozen, default_batch_size, uses_bf16
from diffprobe.evaluation.ranks import Ranks
from diffprobe.evaluation.views import augmented
from diffprobe.files import cache_home
from diffprobe.randomness import sample_noise

POSTERIOR = "<posterior>"
Arrays = dict[str, Tensor]


def _allocate(shape: Sequence[int]) -> Tensor:
    """Room for a float32 array; on disk if it is large."""
    if math.prod(shape) < 2**26:
        return torch.empty(*shape)
    cache_home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_home()) as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=tuple(shape)))


class Extractor:
    """Runs one denoiser. `advance` hears how many samples are done."""

    def __init__(
        self,
        denoiser: Denoiser,
        ranks: Ranks,
        seed: int = 0,
        precision: str | int = "auto",
        batch_size: int | None = None,
        cache: FeatureCache | None = None,
    ) -> None:
        self.denoiser, self.ranks, self.seed, self.cache = denoiser, ranks, seed, cache
        self.bf16 = uses_bf16(precision, denoiser, ranks.device)
        self.batch_size = batch_size or default_batch_size(denoiser, ranks.device)
        self.advance: Callable[[int], object] = lambda count: None
        self.fingerprint = fingerprint(denoiser) if cache else None
        self.forward_passes = 0
        self._frozen: tuple[Denoiser, Frozen] | None = None
        self._latents: dict[str, Tensor] = {}

    def frozen(self, sigma: float | None = None) -> Frozen:
        member = self.denoiser if sigma is None else self.denoiser.at(sigma)
        if self._frozen is None or self._frozen[0] is not member:
            self._frozen = member, Frozen(member, self.ranks.device, self.bf16)
        return self._frozen[1]

    def batched(self, count: int, compute: Callable[[slice], Arrays], counted: bool = True) -> Arrays:
        """Joins `compute` over `count` rows. The batches are the same at any number of ranks."""

        def on_cpu(rows: slice) -> Arrays:
            return {name: value.cpu() for name, value in compute(rows).items()}

        batches = [slice(at, min(at + self.batch_size, count)) for at in range(0, count, self.batch_size)]
        together = 1 if self.ranks.world == 1 else 4 * self.ranks.world
        joined: Arrays = {}
        for start in range(0, len(batches), together):
            group = batches[start : start + together]
            for rows, part in zip(group, self.ranks.share([partial(on_cpu, rows) for rows in group]), strict=True):
                for name, value in part.items():
                    if name not in joined:
                        joined[name] = _allocate((count, *value.shape[1:]))
                    joined[name][rows] = value
                self.advance((rows.stop - rows.start) * counted)
        return joined

    def encoded(self, split: Split, rows: slice) -> Tensor:
        """Clean samples in the space where noise is added. Latents must have been `prepare`d."""
        if self.denoiser.noised_shape == self.denoiser.shape:
            return split.samples(rows, self.ranks.device)
        return self._latents[split.fingerprint][rows].to(self.ranks.device)

    def prepare(self, split: Split) -> None:
        """Encodes a split once for all levels."""
        if self.denoiser.noised_shape != self.denoiser.shape and split.fingerprint not in self._latents:

            def encode(rows: slice) -> Arrays:
                return {"latent": self.frozen().encode(split.samples(rows, self.ranks.device))}

            self._latents[split.fingerprint] = self.batched(len(split), encode, counted=False)["latent"]

    def extract(self, split: Split, sigma: float, kind: str, names: Sequence[str]) -> Arrays:
        """Pooled layers and POSTERIOR, as `names` asks, for the input `kind`: clean, noisy or view<i>."""
        found: Arrays = {}
        if self.cache:
            seed = None if kind == "clean" else self.seed
            key = self.fingerprint, split.fingerprint, sigma, kind, seed, self.bf16, self.ranks.device.type
            found = {name: value for name in names if (value := self.cache.get((key, name))) is not None}
        held = self.ranks.gather(set(found))
        missing = [name for name in names if not all(name in part for part in held)]
        if not missing:
            self.advance(len(split))
            return found
        if not kind.startswith("view"):
            self.prepare(split)
        self.forward_passes += len(split)
        fresh = self.batched(len(split), partial(self._forward, split, sigma, kind, missing))
        if self.cache and self.ranks.rank == 0:
            for name, value in fresh.items():
                self.cache.put((key, name), value)
            self.cache.trim()
        return found | fresh

    def _forward(self, split: Split, sigma: float, kind: str, names: Sequence[str], rows: slice) -> Arrays:
        frozen, ids = self.frozen(sigma), split.index[rows]
        if kind.startswith("view"):
            x = frozen.encode(augmented(split.samples(rows, frozen.device), ids, self.seed, split.role, kind))
        else:
            x = self.encoded(split, rows)
        if kind != "clean":
            noise = sample_noise(ids, x.shape[1:], self.seed, split.role, kind, f"{sigma:.6g}")
            x = x + sigma * noise.to(x.device)
        output = frozen.run(x, sigma, [name for name in names if name != POSTERIOR], POSTERIOR in names)
        arrays = output.features | ({} if output.posterior is None else {POSTERIOR: output.posterior})
        if not all(value.isfinite().all() for value in arrays.values()):
            raise RunError(f"{self.denoiser.provenance.name} gives NaN or infinite values at sigma {sigma:g}")
        return arrays
