"""Encoders with noise levels, which also map (x, sigma) to an estimate of the clean sample."""

from diffprobe.denoisers.bank import DenoiserBank
from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.closed_form import EmpiricalDenoiser, OptimalPosterior
from diffprobe.denoisers.levels import PAPER_SIGMAS, Levels
from diffprobe.denoisers.network import NetworkDenoiser
from diffprobe.denoisers.noise import LogNormal, LogUniform, NoiseDistribution, UniformFlowTime
from diffprobe.denoisers.preconditioning import Preconditioning, Scalings
from diffprobe.denoisers.sampling import ancestral, heun
from diffprobe.denoisers.wrapping import wrap

__all__ = [
    "PAPER_SIGMAS",
    "Denoiser",
    "DenoiserBank",
    "EmpiricalDenoiser",
    "Levels",
    "LogNormal",
    "LogUniform",
    "NetworkDenoiser",
    "NoiseDistribution",
    "OptimalPosterior",
    "Preconditioning",
    "Scalings",
    "UniformFlowTime",
    "ancestral",
    "heun",
    "wrap",
]
