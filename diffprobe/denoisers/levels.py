"""Which noise levels a denoiser accepts, and how its timesteps map to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from diffprobe.errors import InputError

PAPER_SIGMAS = (0.002, 0.008, 0.023, 0.06, 0.14, 0.296, 0.585, 1.088, 1.923, 3.257)
_TYPING_TOLERANCE = 1e-3  # a level copied with four significant digits still counts as that level


@dataclass(frozen=True)
class Levels:
    """The range [low, high], or the separate levels `only`. `table[t]` is the sigma of timestep t."""

    low: float = 1e-3
    high: float = 1e3
    table: tuple[float, ...] = field(default=(), repr=False)
    only: tuple[float, ...] = ()

    def nearest(self, sigma: float) -> float:
        if self.only:
            return min(self.only, key=lambda level: abs(math.log(level / sigma)))
        return min(max(sigma, self.low), self.high)

    @property
    def are_few(self) -> bool:
        """Whether these are a handful of separate levels, as DAEs have, and not a whole schedule."""
        return 0 < len(self.only) <= 100

    def accepts(self, sigma: float) -> bool:
        return 0 < sigma < math.inf and math.isclose(self.nearest(sigma), sigma, rel_tol=_TYPING_TOLERANCE)

    def check(self, sigma: float) -> float:
        """The valid level that `sigma` stands for."""
        if self.accepts(sigma):
            return float(self.nearest(sigma))
        if self.only:
            valid = ", ".join(f"{level:.4g}" for level in self.only[:30])
            raise InputError(f"the model was not trained at sigma {sigma:g}; its levels are {valid}")
        raise InputError(f"sigma {sigma:g} is outside the model's range, {self.low:.4g} to {self.high:.5g}")

    def sigma(self, timestep: int) -> float:
        if not self.table:
            raise InputError("the model has no discrete timesteps; give sigmas instead")
        first = 1 if self.table[0] == 0 else 0  # a flow schedule starts without noise
        if not first <= timestep < len(self.table):
            raise InputError(f"timestep {timestep} is outside the model's range, {first} to {len(self.table) - 1}")
        return self.table[timestep]

    def timestep(self, sigma: float) -> float | None:
        """The timestep that the network sees: fractional between two steps, None for a continuous model."""
        if not self.table:
            return None
        return round(float(np.interp(sigma, self.table, np.arange(len(self.table)))), 3)

    def grid(self, sigmas: Sequence[float] | None = None, timesteps: Sequence[int] | None = None) -> list[float]:
        """The levels asked for, checked and ascending; by default the paper's, as far as they are valid."""
        if sigmas is not None and timesteps is not None:
            raise InputError("give sigmas or timesteps, not both")
        if timesteps is not None:
            sigmas = [self.sigma(timestep) for timestep in timesteps]
        if sigmas is None:
            sigmas = self.only if self.are_few else self._paper_levels()
        if len(sigmas) == 0:
            raise InputError("the list of noise levels is empty")
        return sorted({self.check(sigma) for sigma in sigmas})

    def _paper_levels(self) -> list[float]:
        return [self.nearest(sigma) for sigma in PAPER_SIGMAS if self.low <= sigma <= self.high]
