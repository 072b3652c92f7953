"""D = c_skip x + c_out F(c_in x, c_noise): the only place that knows timesteps and VP or EDM scalings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from diffprobe.denoisers.levels import Levels
from diffprobe.errors import InputError, require_choice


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

    def draw(self, count: int, device: torch.device) -> Tensor:
        """Training levels (count,) from the global generator: by default EDM's log-normal."""
        return torch.empty(count, device=device).log_normal_(-1.2, 1.2)


class EDM(Preconditioning):
    """Karras et al. (2022), for data of standard deviation 0.5."""

    def scalings(self, sigma: Tensor) -> Scalings:
        variance = sigma.square() + 0.25
        return Scalings(0.25 / variance, 0.5 * sigma * variance.rsqrt(), variance.rsqrt(), sigma.log() / 4)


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
        require_choice("prediction type", prediction, ("epsilon", "v_prediction", "sample"))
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
    """Flow matching: the network sees (1 - u) x0 + u noise at time `steps` u, so sigma = u / (1 - u)."""

    def __init__(self, steps: int = 1000) -> None:
        self.steps = steps
        table = tuple(step / (steps - step) for step in range(steps))
        self.levels = Levels(table[1], table[-1], table)

    def scalings(self, sigma: Tensor) -> Scalings:
        signal = 1 / (1 + sigma)
        return Scalings(signal, -sigma * signal, signal, self.steps * sigma * signal)

    def draw(self, count: int, device: torch.device) -> Tensor:
        return torch.empty(count, device=device).log_normal_(0, 1)  # u is logit-normal


def named_preconditioning(name: str, num_timesteps: int = 1000) -> Preconditioning:
    require_choice("preconditioning", name, ("ddpm", "vp", "edm", "x0", "flow"))
    if name in ("ddpm", "flow") and num_timesteps < 2:
        raise InputError(f"num_timesteps must be 2 or more, not {num_timesteps}")
    if name == "ddpm":
        return DDPM(torch.linspace(1e-4, 0.02, num_timesteps, dtype=torch.float64))
    if name == "flow":
        return Flow(num_timesteps)
    return {"vp": VP, "edm": EDM, "x0": DirectX0}[name]()


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """`values` with trailing axes added, to broadcast over `like`."""
    return values.reshape(*values.shape, *[1] * (like.ndim - values.ndim))
