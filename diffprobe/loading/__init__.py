"""From whatever names a model to a denoiser or an encoder."""

from pathlib import Path

from torch import nn

from diffprobe.denoisers.checkpoint import KEY, LAST, read_checkpoint
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, checks_keywords
from diffprobe.loading.options import LoadOptions
from diffprobe.loading.pipelines import NETWORK_FOLDERS, load_diffusers
from diffprobe.loading.pretrained_encoders import (
    TIMM,
    is_timm,
    is_transformers,
    load_timm,
    load_timm_repository,
    load_transformers,
)
from diffprobe.loading.repository import Repository
from diffprobe.loading.runs import load_checkpoint, load_dae_runs
from diffprobe.loading.state_dicts import load_state_dict
from diffprobe.randomness import keyed


@checks_keywords
def load(
    model: str | Path,
    preconditioning: str | None = None,
    network: type[nn.Module] | None = None,
    vae: str | Path | None = None,
    time_scale: float | None = None,
    prompt: str | None = None,
) -> Encoder:
    """Open a model, on the CPU and in evaluation mode. Nothing in its files is run.

    Args:
        model: A run folder or checkpoint, a folder of DAE runs, a diffusers or transformers folder or hub id,
            timm/NAME, or a file with the weights of an EDM, DiT, SiT or REPA network.
        preconditioning: How it was trained, if its files do not say: ddpm, vp, ve, edm, x0, flow, sit or repa.
        network: The network's class, for a checkpoint of one that is not built in.
        vae: The hub id or folder of the auto-encoder in whose latents it works, if its files do not name that.
        time_scale: With flow, sit or repa: the network's time runs from 0 to this.
        prompt: For a text-conditioned model: the text for all samples. By default none.

    Returns:
        A `Denoiser` or, for timm and transformers, an `Encoder`. `features` reads the `layers` of either, and
        `denoiser(x, sigma)` estimates the clean samples of x.
    """
    options = LoadOptions(preconditioning, network, None if vae is None else str(vae), time_scale, prompt)
    return load_with(model, options)


def load_with(model: str | Path, options: LoadOptions) -> Encoder:
    path = Path(model).expanduser()
    with keyed("loading"):  # building a network draws random numbers that the caller's stream must not lose
        if (path / LAST).exists():
            return _load_file(path / LAST, options)
        if path.is_file():
            return _load_file(path, options)
        if str(model).startswith(TIMM) and not path.exists():
            options.allow_only(f"the encoder {model}")
            return load_timm(str(model))
        return _load_repository(Repository.named(model), options)


def _load_file(path: Path, options: LoadOptions) -> Encoder:
    content = read_checkpoint(path)
    if KEY in content:
        return load_checkpoint(path, content, options)
    return load_state_dict(path, content, options)


def _load_repository(repository: Repository, options: LoadOptions) -> Encoder:
    if is_timm(repository) or is_transformers(repository):
        options.allow_only(f"the encoder {repository.name}")
        return load_timm_repository(repository) if is_timm(repository) else load_transformers(repository)
    if repository.hub_id or repository.has("model_index.json") or repository.part(*NETWORK_FOLDERS, ""):
        return load_diffusers(repository, options)
    runs = [run for run in sorted(repository.folder.iterdir()) if (run / LAST).exists()]
    if not runs:
        raise InputError(
            f"{repository.folder} holds neither {LAST} nor a diffusers model; name one checkpoint or, in a sweep, "
            "ask for all_checkpoints"
        )
    return load_dae_runs(runs, options)
