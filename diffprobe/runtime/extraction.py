"""Forward passes over a split: batched, shared among the ranks, and cached."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial

from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.views import augmented
from diffprobe.encoders import Encoder, Tap
from diffprobe.files import digest
from diffprobe.progress import progress_bar
from diffprobe.randomness import sample_noise
from diffprobe.runtime.batching import Advance, Batch, Batcher, Compute, finite, joined, no_progress
from diffprobe.runtime.cache import CacheKey, FeatureCache
from diffprobe.runtime.conditions import Conditions
from diffprobe.runtime.devices import default_batch_size, uses_bf16
from diffprobe.runtime.fingerprints import (
    auto_encoder_fingerprint,
    code_fingerprint,
    model_fingerprint,
    tap_fingerprints,
)
from diffprobe.runtime.inference import InferenceModel
from diffprobe.runtime.latents import LatentStore
from diffprobe.runtime.ranks import Ranks
from diffprobe.runtime.stock import is_stock
from diffprobe.tensor_digests import tensor_fingerprint
from diffprobe.transfer import sent


class Posterior(Enum):
    """Stands for a denoiser's estimate of the clean sample, wherever a tap could stand."""

    POSTERIOR = "posterior"


_TRIAL_SAMPLES = 2
_STREAMING_DIVISOR = 4  # taps that work on whole maps need more memory for each sample
POSTERIOR = Posterior.POSTERIOR
Outlet = Tap | Posterior


@dataclass(frozen=True)
class ForwardPass:
    """One pass over a split.

    Attributes:
        split: The samples.
        sigma: The level that a denoiser is told; None for a plain encoder.
        noisy: Whether the level's noise is added to the samples.
        view: The number of a random crop, flip and colour change that comes first, if any.
    """

    split: Split
    sigma: float | None
    noisy: bool = False
    view: int | None = None

    @property
    def input(self) -> str:
        """Names what the model sees. It also keys the noise and the view."""
        if self.view is None:
            return "noisy" if self.noisy else "clean"
        return f"view{self.view}" if self.noisy else f"clean view{self.view}"


class Extractor:
    """Runs one model under one seed, precision and condition.

    Attributes:
        advance: Hears how many more samples are done.
        forward_passes: How many samples have gone through the model, and not come from the cache.
    """

    def __init__(
        self,
        encoder: Encoder,
        ranks: Ranks,
        seed: int = 0,
        precision: str | int = "auto",
        batch_size: int | None = None,
        conditions: Conditions | None = None,
        cache: FeatureCache | None = None,
        latent_store: LatentStore | None = None,
    ) -> None:
        self.encoder = encoder
        self.ranks = ranks
        self.seed = seed
        self.bf16 = uses_bf16(precision, encoder, ranks.device)
        self.batcher = Batcher(ranks, batch_size or default_batch_size(encoder, ranks.device))
        self._streamed_rows = batch_size or max(1, self.batcher.size // _STREAMING_DIVISOR)
        self.conditions = conditions or Conditions()
        self.cache = cache
        self.latent_store = latent_store or LatentStore(cache)
        self.advance: Advance = no_progress
        self.forward_passes = 0
        self._models: dict[Encoder, InferenceModel] = {}
        self._latents: dict[str, Tensor] = {}
        self._outlet_fingerprints: dict[Outlet, str] = {POSTERIOR: POSTERIOR.value}

    @cached_property
    def fingerprint(self) -> str:
        return model_fingerprint(self.encoder)

    @cached_property
    def _cached_model(self) -> str:
        return digest(self.fingerprint, code_fingerprint(self.encoder))

    @cached_property
    def _auto_encoder_name(self) -> str | None:
        return auto_encoder_fingerprint(self.encoder.auto_encoder)

    @cached_property
    def _is_stock(self) -> bool:
        return is_stock(self.encoder)

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "32"

    def model(self, sigma: float | None = None) -> InferenceModel:
        """The copy that serves a level. Of a bank of DAEs, only one member is on the device at a time."""
        member = self.encoder.at(sigma)
        if member not in self._models:
            self._models = {member: InferenceModel(member, self.ranks.device, self.bf16)}
        return self._models[member]

    def release(self) -> None:
        """Frees the device for the next model."""
        self._models = {}

    def admit(self, outlets: Sequence[Outlet]) -> None:
        """Names each new tap for the cache, and raises if a user's readout fails."""
        new_taps = [tap for tap in outlets if isinstance(tap, Tap) and tap not in self._outlet_fingerprints]
        self._outlet_fingerprints.update(tap_fingerprints(self.encoder, new_taps).items())

    def extract(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> dict[Outlet, Tensor]:
        """float32 (N, ...) on the CPU for each tap, and for the posterior if it is among `outlets`. Collective."""
        self.admit(outlets)
        keys = {} if self.cache is None else self._keys(forward_pass, outlets)
        arrays = self._read_cache(keys)
        missing = [outlet for outlet in outlets if outlet not in arrays]
        split = forward_pass.split
        if not missing:
            self.advance(len(split))
            return arrays
        if forward_pass.view is None:
            self.encode_once(split)
        batches = self._batches(forward_pass, self.batcher, partial(self._run_batch, forward_pass, missing))
        computed = joined(batches, len(split))
        fresh = dict(zip(missing, computed, strict=True))
        if self.cache is not None:
            self.cache.put_on_writer({keys[outlet]: array for outlet, array in fresh.items()}, self.ranks)
        return arrays | fresh

    def cached(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> dict[Outlet, Tensor]:
        """What `extract` would not have to compute. Collective."""
        self.admit(outlets)
        return {} if self.cache is None else self._read_cache(self._keys(forward_pass, outlets))

    def extract_once(self, split: Split, tap: Tap) -> Tensor:
        """A plain encoder's features. They are kept for all models and steps that share the store. Collective."""
        forward_pass = ForwardPass(split, None)
        self.admit([tap])
        (key,) = self._keys(forward_pass, [tap]).values()
        return self.latent_store.get(key, lambda: self.extract(forward_pass, [tap])[tap], self.ranks)

    def stream(
        self, forward_pass: ForwardPass, taps_for: Callable[[slice], Sequence[Tap]], most_rows: int = sys.maxsize
    ) -> Iterator[Batch]:
        """A pass whose taps are made for each batch of rows, so that no large map outlives its layer. Collective.

        It yields each batch's rows, with float32 (B, ...) on the CPU for each tap. Nothing is cached.
        """
        self.encode_once(forward_pass.split)
        batcher = replace(self.batcher, size=min(self._streamed_rows, most_rows))
        return self._batches(forward_pass, batcher, lambda rows: self._run_batch(forward_pass, taps_for(rows), rows))

    def _batches(self, forward_pass: ForwardPass, batcher: Batcher, compute: Compute) -> Iterator[Batch]:
        count = len(forward_pass.split)
        self.forward_passes += count
        level = "" if forward_pass.sigma is None else f" at sigma {forward_pass.sigma:g}"
        complaint = f"{self.encoder.provenance.name} gives NaN or infinite values{level}"
        return finite(batcher.each(count, compute, self.advance), complaint)

    def remembered(self, name: str, split: Split, compute: Callable[[], Tensor]) -> Tensor:
        """Another result of the model on some samples. It is cached unless user code is involved. Collective."""
        if self.cache is None or not self._is_stock:
            return compute()
        return self.cache.get_or_make(self._key(ForwardPass(split, None), name), compute, self.ranks)

    def encode_once(self, split: Split) -> None:
        """Keeps a latent model's encoding of a split, which all levels share. Collective."""
        if self.encoder.is_latent and split.fingerprint not in self._latents:
            self._latents[split.fingerprint] = self.latents_of(split)

    def latents_of(self, split: Split, mirrored: bool = False) -> Tensor:
        """(N, *encoded_shape) on the CPU, of the images or of their mirror images. Collective."""

        def encode(rows: slice) -> Tensor:
            images = split.samples(rows, self.ranks.device)
            return self.model().encode(images.flip(-1) if mirrored else images)

        def encode_all() -> Tensor:
            with progress_bar(len(split), "encode", "image", shown=self.ranks.is_writer) as bar:
                return self.batcher.map_one(len(split), encode, bar.update)

        if self._auto_encoder_name is None:
            return encode_all()
        kind = "mirrored" if mirrored else "clean"
        device = self.ranks.device.type
        key = CacheKey(self._auto_encoder_name, split.fingerprint, "latents", None, kind, None, None, False, device)
        return self.latent_store.get(key, encode_all, self.ranks)

    def encoded(self, split: Split, rows: Tensor | slice) -> Tensor:
        """Clean samples in the space where noise is added. Call `encode_once` first."""
        if self.encoder.is_latent:
            return sent(self._latents[split.fingerprint][rows], self.ranks.device)
        return split.samples(rows, self.ranks.device)

    def _run_batch(self, forward_pass: ForwardPass, outlets: Sequence[Outlet], rows: slice) -> list[Tensor]:
        sigma = forward_pass.sigma
        taps = [outlet for outlet in outlets if isinstance(outlet, Tap)]
        condition = self.conditions.of_samples(forward_pass.split, rows)
        output = self.model(sigma).run(
            self.network_input(forward_pass, rows), sigma, taps, POSTERIOR in outlets, condition
        )
        arrays = []
        for outlet in outlets:
            array = output.features[outlet] if isinstance(outlet, Tap) else output.posterior
            assert array is not None
            arrays.append(array)
        return arrays

    def network_input(self, forward_pass: ForwardPass, rows: slice) -> Tensor:
        """What the model gets in a pass, with its view and its noise."""
        split = forward_pass.split
        ids = split.index[rows]
        key = (self.seed, split.role, forward_pass.input)
        if forward_pass.view is None:
            x = self.encoded(split, rows)
        else:
            x = self.model(forward_pass.sigma).encode(augmented(split.samples(rows, self.ranks.device), ids, *key))
        if forward_pass.noisy and forward_pass.sigma is not None:
            noise = sample_noise(ids, x.shape[1:], *key, f"{forward_pass.sigma:.6g}")
            x = x + forward_pass.sigma * sent(noise, x.device)
        return x

    def _keys(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> dict[Outlet, CacheKey]:
        keys = {}
        for outlet, trial in zip(outlets, self._trial(forward_pass, outlets), strict=True):
            keys[outlet] = self._key(forward_pass, digest(self._outlet_fingerprints[outlet], trial))
        return keys

    def _key(self, forward_pass: ForwardPass, output: str) -> CacheKey:
        is_random = forward_pass.noisy or forward_pass.view is not None
        return CacheKey(
            model=self._cached_model,
            samples=forward_pass.split.fingerprint,
            output=output,
            sigma=forward_pass.sigma,
            input=forward_pass.input,
            seed=self.seed if is_random else None,
            condition=self.conditions.fingerprint(forward_pass.split),
            bf16=self.bf16,
            device_type=self.ranks.device.type,
        )

    def _trial(self, forward_pass: ForwardPass, outlets: Sequence[Outlet]) -> list[str | None]:
        """User code can depend on anything, so what it gives for this very pass's first samples joins the key."""
        if self._is_stock:
            return [None] * len(outlets)
        first = replace(forward_pass, split=forward_pass.split.take(slice(_TRIAL_SAMPLES)))
        self.encode_once(first.split)
        arrays = self._run_batch(first, outlets, slice(None))
        return [tensor_fingerprint({"trial": array}) for array in arrays]

    def _read_cache(self, keys: dict[Outlet, CacheKey]) -> dict[Outlet, Tensor]:
        if self.cache is None:
            return {}
        stored = self.cache.get_on_all(list(keys.values()), self.ranks)
        return {outlet: array for outlet, array in zip(keys, stored, strict=True) if array is not None}
