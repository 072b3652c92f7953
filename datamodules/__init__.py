"""LightningDataModules. Each names a reader; the base class does the rest."""

from diffprobe.datamodules.base import DataModule
from diffprobe.datamodules.files import Arrays, ImageFolder
from diffprobe.datamodules.molrg import MoLRG
from diffprobe.datamodules.named import CIFAR10, CIFAR100, Digits, Flowers102

__all__ = ["CIFAR10", "CIFAR100", "Arrays", "DataModule", "Digits", "Flowers102", "ImageFolder", "MoLRG"]
