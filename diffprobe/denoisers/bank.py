"""Per-noise DAEs as one denoiser."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor, nn

from diffprobe.denoisers.base import Denoiser, Output
from diffprobe.errors import InputError


class DenoiserBank(Denoiser):
    """Hands each level to the member trained at it, and refuses any other level."""

    def __init__(self, members: dict[float, Denoiser]) -> None:
        sigmas = tuple(sorted(members))
        first = members[sigmas[0]]
        super().__init__(first.shape, replace(first.levels, only=sigmas), first.layers, first.bottleneck)
        self.members = nn.ModuleList(members[sigma] for sigma in sigmas)
        self.recipe = first.recipe and [sigmas, first.recipe]

    def at(self, sigma: float) -> Denoiser:
        member = self.members[self.levels.only.index(self.levels.check(sigma))]
        assert isinstance(member, Denoiser)
        return member

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        levels = set(sigma.tolist())
        if len(levels) > 1:
            raise InputError("a bank of DAEs takes one noise level per call")
        return self.at(levels.pop()).evaluate(x, sigma, layers, posterior)

    @property
    def tolerates_bf16(self) -> bool:
        return self.at(self.levels.only[0]).tolerates_bf16
