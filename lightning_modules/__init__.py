"""LightningModules. They differ only in their noise distribution."""

from diffprobe.lightning_modules.base import DenoisingModule
from diffprobe.lightning_modules.dae import PerNoiseDAE
from diffprobe.lightning_modules.diffusion import Diffusion
from diffprobe.lightning_modules.loss_terms import LossTerm

__all__ = ["DenoisingModule", "Diffusion", "LossTerm", "PerNoiseDAE"]
