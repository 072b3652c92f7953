"""From whatever names a model to a denoiser."""

import re
from pathlib import Path

from torch import nn

from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.checkpoint import LAST
from diffprobe.errors import InputError, checks_keywords
from diffprobe.loading.hub import load_diffusers
from diffprobe.loading.runs import load_dae_runs, load_file
from diffprobe.randomness import keyed

_WEIGHT_SUFFIXES = (".ckpt", ".pt", ".pth", ".pkl", ".safetensors")


@checks_keywords
def load(model: str | Path, preconditioning: str | None = None, network: type[nn.Module] | None = None) -> Denoiser:
    """Open a model, on the CPU and in evaluation mode.

    Args:
        model: A run folder, a folder of DAE runs, a checkpoint, a diffusers folder or hub id, or an EDM-layout
            state dict.
        preconditioning: vp or edm, for a state dict; the other kinds record their own.
        network: The network's class, for a checkpoint of one that is not built in.

    Returns:
        A denoiser. `denoiser(x, sigma)` estimates the clean samples of x (B, *shape), and `denoiser.features`
        reads its `layers`.
    """
    with keyed("loading"):  # building a network draws random numbers that the caller's stream must not lose
        path = Path(model).expanduser()
        if path.is_file():
            return load_file(path, preconditioning, network)
        if path.is_dir():
            if preconditioning:
                raise InputError(f"{path} records its own preconditioning; leave the option out")
            return _load_folder(path, network)
        if not _could_be_hub_id(model):
            raise InputError(f"there is no model at {path}")
        return load_diffusers(str(model))


def _load_folder(folder: Path, network: type[nn.Module] | None) -> Denoiser:
    if (folder / LAST).exists():
        return load_file(folder / LAST, network=network)
    if (folder / "model_index.json").exists() or (folder / "config.json").exists():
        return load_diffusers(str(folder))
    runs = [run for run in sorted(folder.iterdir()) if (run / LAST).exists()]
    if not runs:
        raise InputError(f"{folder} holds neither {LAST} nor a diffusers model")
    return load_dae_runs(runs, network)


def _could_be_hub_id(model: str | Path) -> bool:
    """OWNER/NAME, unless it reads as a mistyped local path."""
    path = Path(model)
    if path.suffix.lower() in _WEIGHT_SUFFIXES or path.parent.is_dir():
        return False
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(model)) is not None
