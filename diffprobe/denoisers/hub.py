"""Opens diffusers models from a folder or the hub, using known classes only."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diffprobe.denoisers.base import Provenance
from diffprobe.denoisers.diffusers_network import DiffusersDenoiser
from diffprobe.denoisers.latent import LatentDenoiser, null_conditioning
from diffprobe.denoisers.preconditioning import DDPM, Flow, Preconditioning
from diffprobe.errors import InputError, reading, require_choice

_NETWORKS = ("UNet2DModel", "UNet2DConditionModel", "DiTTransformer2DModel", "SD3Transformer2DModel")


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    with reading(f"{name} (no such local path, so it was looked up on the Hugging Face hub)"):
        return Path(
            snapshot_download(
                name,
                allow_patterns=["*.json", "*.txt", "*/*.model", "*model.safetensors", "*model-*.safetensors"],
                ignore_patterns=["safety_checker/*"],
            )
        )


def _preconditioning(folder: Path) -> Preconditioning:
    import diffusers

    found = [path for path in (folder / "scheduler", folder) if (path / "scheduler_config.json").exists()]
    if not found:
        raise InputError(f"{folder} has no scheduler_config.json, so its noise schedule is unknown")
    config = json.loads((found[0] / "scheduler_config.json").read_bytes())
    kind = config.get("_class_name", "DDPMScheduler")
    if kind.startswith("FlowMatch") or config.get("prediction_type") == "flow_prediction":
        return Flow(config.get("num_train_timesteps", 1000))
    if "sigma_max" in config and "beta_start" not in config:
        raise InputError(f"the {kind} has neither a beta nor a flow schedule; use diffprobe.wrap for this model")
    scheduler = diffusers.DDPMScheduler.from_config(config)
    return DDPM(scheduler.betas, scheduler.config.prediction_type)


def _component(folder: Path, known: Sequence[str], source: str | None = None) -> Any:
    """One model of a pipeline, built only from the `known` classes."""
    import diffusers

    kind = json.loads((folder / "config.json").read_bytes()).get("_class_name")
    kind = "DiTTransformer2DModel" if kind == "Transformer2DModel" else kind  # its name in older releases
    require_choice("diffusers model class", kind, known)
    # Older repositories hold only a .bin file, which is fetched on demand and opened weights-only.
    where = {"pretrained_model_name_or_path": folder}
    if source and not any(folder.glob("*.safetensors")):
        nested = not (folder / "model_index.json").exists() and (folder.parent / "model_index.json").exists()
        where = {"pretrained_model_name_or_path": source, "subfolder": folder.name if nested else None}  # type: ignore[dict-item]
    model, report = getattr(diffusers, kind).from_pretrained(**where, low_cpu_mem_usage=False, output_loading_info=True)
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks weights, such as {sorted(report['missing_keys'])[0]}")
    return model.eval()


def load_diffusers(name: str) -> DiffusersDenoiser:
    """A pipeline folder or hub id, or a folder with one network and its scheduler config."""
    source = None if Path(name).exists() else name
    folder = _download(name) if source else Path(name)
    if folder.name in ("unet", "transformer") and (folder.parent / "model_index.json").exists():
        folder = folder.parent

    def first(*parts: str) -> Path | None:
        return next((folder / part for part in parts if (folder / part / "config.json").exists()), None)

    with reading(name):
        network = _component(first("unet", "transformer") or folder, _NETWORKS, source)
        if network.config.get("time_embedding_type") == "fourier":
            raise InputError(f"{name} has a Fourier embedding, which takes sigma, not timesteps; use diffprobe.wrap")
        arguments = network, _preconditioning(folder), null_conditioning(network, folder)
        if vae := first("vae", "vqvae"):
            denoiser: DiffusersDenoiser = LatentDenoiser(
                _component(vae, ("AutoencoderKL", "VQModel"), source), *arguments
            )
        else:
            denoiser = DiffusersDenoiser(*arguments)
    denoiser.provenance = Provenance(source or folder.resolve().name)
    return denoiser.eval()
