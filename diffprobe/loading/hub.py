"""Opens diffusers models from a folder or the hub, using known classes only."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffprobe.denoisers.diffusers_network import DiffusersDenoiser
from diffprobe.denoisers.latent import LatentDenoiser
from diffprobe.denoisers.preconditioning import DDPM, Flow, Preconditioning
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, reading, require_choice
from diffprobe.loading.null_inputs import null_inputs

_NETWORKS = ("UNet2DModel", "UNet2DConditionModel", "DiTTransformer2DModel", "SD3Transformer2DModel")
_AUTO_ENCODERS = ("AutoencoderKL", "VQModel")
_RENAMED_CLASSES = {"Transformer2DModel": "DiTTransformer2DModel"}


def load_diffusers(name: str) -> DiffusersDenoiser:
    """A pipeline folder or hub id, or a folder with one network and its scheduler config."""
    repository = _Repository.named(name)
    with reading(name):
        network = repository.model(repository.subfolder("unet", "transformer"), _NETWORKS)
        if network.config.get("time_embedding_type") == "fourier":
            raise InputError(f"{name} has a Fourier embedding, which takes sigma, not timesteps; use diffprobe.wrap")
        preconditioning = _preconditioning(repository.folder)
        inputs = null_inputs(network, repository.folder)
        denoiser: DiffusersDenoiser
        if vae_folder := repository.subfolder("vae", "vqvae"):
            denoiser = LatentDenoiser(repository.model(vae_folder, _AUTO_ENCODERS), network, preconditioning, inputs)
        else:
            denoiser = DiffusersDenoiser(network, preconditioning, inputs)
    denoiser.provenance = Provenance(repository.hub_id or repository.folder.resolve().name)
    return denoiser.eval()


@dataclass(frozen=True)
class _Repository:
    """A model's files in `folder`, which is a snapshot of `hub_id` if there is one."""

    folder: Path
    hub_id: str | None = None

    @classmethod
    def named(cls, name: str) -> "_Repository":
        folder = Path(name)
        if not folder.exists():
            return cls(_download(name), hub_id=name)
        if folder.name in ("unet", "transformer") and (folder.parent / "model_index.json").exists():
            return cls(folder.parent)
        return cls(folder)

    def subfolder(self, *names: str) -> str:
        """The first of `names` that holds a model, else the empty name."""
        for name in names:
            if (self.folder / name / "config.json").exists():
                return name
        return ""

    def model(self, subfolder: str, known: Sequence[str]) -> Any:
        """One model of a pipeline, built only from the `known` classes."""
        import diffusers

        folder = self.folder / subfolder
        kind = json.loads((folder / "config.json").read_bytes()).get("_class_name")
        kind = _RENAMED_CLASSES.get(kind, kind)
        require_choice("diffusers model class", kind, known)
        # Older repositories hold only a .bin file, which is fetched on demand and opened weights-only.
        is_whole = self.hub_id is None or any(folder.glob("*.safetensors"))
        model, report = getattr(diffusers, kind).from_pretrained(
            self.folder if is_whole else self.hub_id,
            subfolder=subfolder or None,
            low_cpu_mem_usage=False,
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise InputError(f"{folder} lacks weights, such as {sorted(report['missing_keys'])[0]}")
        return model.eval()


def _download(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download

    with reading(f"{hub_id} (no such local path, so it was looked up on the Hugging Face hub)"):
        return Path(
            snapshot_download(
                hub_id,
                allow_patterns=["*.json", "*.txt", "*/*.model", "*model.safetensors", "*model-*.safetensors"],
                ignore_patterns=["safety_checker/*"],
            )
        )


def _preconditioning(folder: Path) -> Preconditioning:
    import diffusers

    candidates = [folder / "scheduler/scheduler_config.json", folder / "scheduler_config.json"]
    found = [path for path in candidates if path.exists()]
    if not found:
        raise InputError(f"{folder} has no scheduler_config.json, so its noise schedule is unknown")
    config = json.loads(found[0].read_bytes())
    kind = config.get("_class_name", "DDPMScheduler")
    if kind.startswith("FlowMatch") or config.get("prediction_type") == "flow_prediction":
        return Flow(config.get("num_train_timesteps", 1000))
    if "sigma_max" in config and "beta_start" not in config:
        raise InputError(f"the {kind} has neither a beta nor a flow schedule; use diffprobe.wrap for this model")
    scheduler = diffusers.DDPMScheduler.from_config(config)
    return DDPM(scheduler.betas, scheduler.config.prediction_type)
