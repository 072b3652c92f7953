"""Encoders with noise levels, which also map (x, sigma) to an estimate of the clean sample."""

from diffprobe.denoisers.bank import DenoiserBank
from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.closed_form import EmpiricalDenoiser, OptimalPosterior
from diffprobe.denoisers.levels import PAPER_SIGMAS, Levels
from diffprobe.denoisers.network import NetworkDenoiser, wrap
from diffprobe.denoisers.preconditioning import Preconditioning, Scalings
from diffprobe.denoisers.sampling import ancestral, heun

__all__ = [
    "PAPER_SIGMAS",
    "Denoiser",
    "DenoiserBank",
    "EmpiricalDenoiser",
    "Levels",
    "NetworkDenoiser",
    "OptimalPosterior",
    "Preconditioning",
    "Scalings",
    "ancestral",
    "heun",
    "wrap",
]
