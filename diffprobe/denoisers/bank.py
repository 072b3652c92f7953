"""Per-noise DAEs as one denoiser."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from diffprobe.denoisers.base import Denoiser
from diffprobe.encoders import Recorder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.errors import InputError


class DenoiserBank(Denoiser):
    """Hands each level to the member trained at it, and refuses any other level."""

    def __init__(self, members: dict[float, Denoiser]) -> None:
        sigmas = tuple(sorted(members))
        first = members[sigmas[0]]
        anatomy = Anatomy(first.layers, first.layouts, first.bottleneck, first.output_item)
        super().__init__(first.shape, anatomy, replace(first.levels, only=sigmas), first.condition_spec)
        self.members = nn.ModuleList(members[sigma] for sigma in sigmas)
        if first.recipe is not None:
            self.recipe = [sigmas, first.recipe]

    def at(self, sigma: float | None) -> Denoiser:
        if sigma is None:
            return self
        member = self.members[self.levels.only.index(self.levels.check(sigma))]
        assert isinstance(member, Denoiser)
        return member

    def rescaled(self, shape: tuple[int, int, int]) -> "DenoiserBank":
        members: dict[float, Any] = {sigma: self.at(sigma).rescaled(shape) for sigma in self.levels.only}
        bank = DenoiserBank(members)
        bank.provenance = self.provenance
        bank.resolution = shape[1:]
        return bank

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        levels = set(sigma.tolist())
        if len(levels) > 1:
            raise InputError("a bank of DAEs takes one noise level per call")
        return self.at(levels.pop()).denoise(x, sigma, condition, recorder)

    @property
    def _first(self) -> Denoiser:
        return self.at(self.levels.only[0])

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return self._first.encoded_shape

    @property
    def auto_encoder(self) -> nn.Module:
        return self._first.auto_encoder

    def encode(self, x: Tensor) -> Tensor:
        return self._first.encode(x)

    def decode(self, x: Tensor) -> Tensor:
        return self._first.decode(x)

    @property
    def tolerates_bf16(self) -> bool:
        return self._first.tolerates_bf16
