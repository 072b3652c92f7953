"""Features on disk, under a key made of everything that affects them."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from diffprobe import __version__
from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.taps import evaluating
from diffprobe.files import atomic, cache_home, digest
from diffprobe.randomness import stream


def fingerprint(denoiser: Denoiser) -> str:
    """Names what a denoiser computes. User code has no recipe, so its answer to a fixed input stands in."""
    tensors = dict(denoiser.state_dict())
    if denoiser.recipe is None:
        like = next(denoiser.parameters(), torch.empty(0))
        x = torch.randn(2, *denoiser.noised_shape, generator=stream("fingerprint")).to(like.device)
        with evaluating(denoiser):
            for sigma in (0.05, 2.0):
                answer = denoiser.run(x, denoiser.levels.nearest(sigma), denoiser.layers)
                tensors |= {f"{sigma} {name}": value for name, value in answer.features.items()}
                tensors[f"{sigma}"] = answer.posterior
    content = hashlib.sha256()
    for name, value in tensors.items():
        if isinstance(value, Tensor):
            content.update(f"{name} {tuple(value.shape)} {value.dtype}".encode())
            content.update(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest(content.hexdigest(), denoiser.recipe, denoiser.shape)


class FeatureCache:
    """One array a file. Beyond $DIFFPROBE_CACHE_GB, the least recently used go."""

    def __init__(self) -> None:
        self.folder = cache_home() / "features"
        self.limit = float(os.environ.get("DIFFPROBE_CACHE_GB", 20)) * 1e9

    def _path(self, key: object) -> Path:
        return self.folder / f"{digest(key, __version__, torch.__version__)}.npy"

    def get(self, key: object) -> Tensor | None:
        try:
            os.utime(self._path(key))
            return torch.from_numpy(np.load(self._path(key), mmap_mode="c"))
        except (OSError, ValueError, EOFError):  # absent or damaged: it is computed again
            return None

    def put(self, key: object, value: Tensor) -> None:
        if value.nbytes < self.limit:
            with atomic(self._path(key)) as file:
                np.save(file, value.numpy())

    def trim(self) -> None:
        with suppress(FileNotFoundError):  # another process may be trimming too
            files = sorted(((path.stat(), path) for path in self.folder.iterdir()), key=lambda f: -f[0].st_mtime)
            total = 0
            for status, path in files:
                total += status.st_size
                abandoned = status.st_mtime < time.time() - 3600
                if abandoned if path.suffix == ".partial" else total > self.limit:
                    path.unlink()
