"""D = c_skip x + c_out F(c_in x, c_noise): the only place that knows timesteps and VP or EDM scalings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffprobe.denoisers.levels import Levels
from diffprobe.errors import InputError, require_choice, require_positive

PREDICTIONS = ("epsilon", "v_prediction", "sample")


class Scalings(NamedTuple):
    """Each has the shape of sigma."""

    c_skip: Tensor
    c_out: Tensor
    c_in: Tensor
    c_noise: Tensor


class Preconditioning:
    """A network's scalings, its valid levels, and the noise distribution that it trains on by default."""

    levels = Levels()
    predicts_sample = False  # with c_skip = 0, the network's own precision limits the posterior's

    def scalings(self, sigma: Tensor) -> Scalings:
        raise NotImplementedError

    def network_input(self, x: Tensor, c_in: Tensor) -> Tensor:
        return per_sample(c_in, x) * x

    def settings(self) -> dict[str, Any]:
        """What else its scalings depend on, besides its class, its prediction type and its table of levels."""
        return {}

    def draw(self, count: int, device: torch.device) -> Tensor:
        """Training levels (count,) from the global generator: by default EDM's log-normal."""
        return torch.empty(count, device=device).log_normal_(-1.2, 1.2)


class EDM(Preconditioning):
    """Karras et al. (2022), for data of standard deviation `sigma_data`."""

    sigma_data = 0.5

    def scalings(self, sigma: Tensor) -> Scalings:
        variance = sigma.square() + self.sigma_data**2
        c_in = variance.rsqrt()
        return Scalings(self.sigma_data**2 / variance, self.sigma_data * sigma * c_in, c_in, sigma.log() / 4)


class VE(Preconditioning):
    """The variance-exploding process of Song et al. (2021), as the baselines of Karras et al. (2022) scale it."""

    levels = Levels(0.02, 100)

    def scalings(self, sigma: Tensor) -> Scalings:
        one = torch.ones_like(sigma)
        return Scalings(one, sigma, one, (sigma / 2).log())

    def draw(self, count: int, device: torch.device) -> Tensor:
        return torch.empty(count, device=device).uniform_(math.log(self.levels.low), math.log(self.levels.high)).exp()


class DirectX0(Preconditioning):
    """Equation 3 as written: the network predicts x0, and every level has the same weight."""

    predicts_sample = True

    def scalings(self, sigma: Tensor) -> Scalings:
        one = torch.ones_like(sigma)
        return Scalings(torch.zeros_like(sigma), one, one, sigma.log() / 4)


class VP(Preconditioning):
    """The continuous variance-preserving process: ln(1 + sigma^2) = 9.95 t^2 + 0.1 t."""

    levels = Levels(1e-3, math.sqrt(math.expm1(10.05)))

    def scalings(self, sigma: Tensor) -> Scalings:
        # Not log1p: released VP models were trained on this form's float32 rounding at small sigma.
        t = ((0.01 + 39.8 * (1 + sigma.square()).log()).sqrt() - 0.1) / 19.9
        return Scalings(torch.ones_like(sigma), -sigma, (sigma.square() + 1).rsqrt(), 999 * t)

    def draw(self, count: int, device: torch.device) -> Tensor:
        t = torch.empty(count, device=device).uniform_(1e-5, 1)
        return (9.95 * t.square() + 0.1 * t).expm1().sqrt()


class DDPM(Preconditioning):
    """A discrete schedule, with t counted from 0, whose network predicts the noise, v or the sample."""

    def __init__(self, betas: Tensor | Sequence[float], prediction: str = "epsilon") -> None:
        require_choice("prediction type", prediction, PREDICTIONS)
        self.betas = betas
        self.prediction = prediction
        self.predicts_sample = prediction == "sample"
        sigmas = (-torch.as_tensor(betas).double()).log1p().cumsum(0).neg().expm1().sqrt()
        sigmas = sigmas[sigmas.isfinite()]  # a zero-SNR schedule ends at infinity
        if len(sigmas) < 2:
            raise InputError("a DDPM schedule needs two or more timesteps")
        table = tuple(sigmas.tolist())
        self.levels = Levels(min(sigma for sigma in table if sigma > 0), table[-1], table)
        self._table = sigmas.float()

    def _on(self, device: torch.device) -> Tensor:
        self._table = self._table.to(device)
        return self._table

    def timestep(self, sigma: Tensor) -> Tensor:
        table = self._on(sigma.device)
        above = torch.searchsorted(table, sigma).clamp_(1, len(table) - 1)
        upper = table.take(above)
        return above - (upper - sigma) / (upper - table.take(above - 1))

    def scalings(self, sigma: Tensor) -> Scalings:
        c_in = (sigma.square() + 1).rsqrt()
        one = torch.ones_like(sigma)
        if self.prediction == "epsilon":
            return Scalings(one, -sigma, c_in, self.timestep(sigma))
        if self.prediction == "v_prediction":
            return Scalings(c_in.square(), -sigma * c_in, c_in, self.timestep(sigma))
        return Scalings(torch.zeros_like(sigma), one, c_in, self.timestep(sigma))

    def draw(self, count: int, device: torch.device) -> Tensor:
        return self._on(device).take(torch.randint(len(self._table), (count,), device=device))


class Flow(Preconditioning):
    """Flow matching: the network sees (1 - u) x0 + u noise, so sigma = u / (1 - u), and predicts the velocity.

    Args:
        steps: The length of its schedule of timesteps. With None it has none, and trains on uniform times.
        time_scale: The network's time runs from 0 to this. By default `steps`, or 1 if there are none.
        clean_at_end: Whether that time runs from noise to data. The velocity is then x0 - noise, else noise - x0.
    """

    def __init__(self, steps: int | None = 1000, time_scale: float | None = None, clean_at_end: bool = False) -> None:
        require_positive(time_scale=time_scale)
        self.steps = steps
        self.time_scale = time_scale or steps or 1
        self.clean_at_end = clean_at_end
        if steps is not None:
            table = tuple(step / (steps - step) for step in range(steps))
            self.levels = Levels(table[1], table[-1], table)

    def scalings(self, sigma: Tensor) -> Scalings:
        signal = 1 / (1 + sigma)
        if self.clean_at_end:
            return Scalings(signal, sigma * signal, signal, self.time_scale * signal)
        return Scalings(signal, -sigma * signal, signal, self.time_scale * sigma * signal)

    def settings(self) -> dict[str, Any]:
        if self.time_scale == self.steps and not self.clean_at_end:
            return {}
        return {"time_scale": self.time_scale, "clean_at_end": self.clean_at_end}

    def draw(self, count: int, device: torch.device) -> Tensor:
        if self.steps is None:
            u = torch.empty(count, device=device).uniform_(1e-3, 1 - 1e-3)
            return u / (1 - u)
        return torch.empty(count, device=device).log_normal_(0, 1)  # u is logit-normal


_FIXED: dict[str, type[Preconditioning]] = {"vp": VP, "ve": VE, "edm": EDM, "x0": DirectX0}
_FLOWS = ("flow", "sit", "repa")
PRECONDITIONINGS = ("ddpm", *_FIXED, *_FLOWS)


def named_preconditioning(name: str, num_timesteps: int = 1000, time_scale: float | None = None) -> Preconditioning:
    require_choice("preconditioning", name, PRECONDITIONINGS)
    if time_scale is not None and name not in _FLOWS:
        raise InputError(f"time_scale applies to {', '.join(_FLOWS)}, not to {name}")
    if name in ("ddpm", "flow") and num_timesteps < 2:
        raise InputError(
            f"num_timesteps must be 2 or more, not {num_timesteps}; for times from 0 to 1, see repa and sit"
        )
    if name == "ddpm":
        return DDPM(torch.linspace(1e-4, 0.02, num_timesteps, dtype=torch.float64))
    if name == "flow":
        return Flow(num_timesteps, time_scale)
    if name in _FLOWS:
        return Flow(None, time_scale, clean_at_end=name == "sit")
    return _FIXED[name]()


def is_shipped(preconditioning: Preconditioning) -> bool:
    return type(preconditioning).__module__.startswith("diffprobe.")


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """`values` with trailing axes added, to broadcast over `like`."""
    return values.reshape(*values.shape, *[1] * (like.ndim - values.ndim))
