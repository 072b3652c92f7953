"""Opens the auto-encoder of a latent model."""

from typing import Any

from diffprobe.errors import InputError, require_choice
from diffprobe.loading.repository import Part, Repository
from diffprobe.randomness import keyed
from diffprobe.tensor_digests import tensor_fingerprint

SUBFOLDERS = ("vae", "vqvae")
_KINDS = ("AutoencoderKL", "VQModel")


def find_auto_encoder(name: str) -> Part:
    """In a hub repository or folder of its own, or in a pipeline's. No weights are fetched yet."""
    part = Repository.named(name).part(*SUBFOLDERS, "")
    if part is None:
        raise InputError(f"{name} holds no diffusers auto-encoder")
    require_choice("auto-encoder class", part.config.get("_class_name"), _KINDS)
    return part


def open_auto_encoder(part: Part) -> Any:
    import diffusers

    kind = part.config["_class_name"]
    with keyed("loading"):
        vae = part.build(getattr(diffusers, kind), low_cpu_mem_usage=False)
    if kind == "VQModel" and "scaling_factor" not in part.config:
        # diffusers fills in Stable Diffusion's factor, but the models that predate the setting used none.
        vae.register_to_config(scaling_factor=1.0)
    return vae.requires_grad_(False)


def weights_of(vae: Any) -> str:
    return tensor_fingerprint(vae.state_dict())[:32]


def recorded_auto_encoder(name: str, weights: str | None) -> Any:
    """The one that a run was trained with."""
    try:
        vae = open_auto_encoder(find_auto_encoder(name))
    except InputError as error:
        raise InputError(f"the run's auto-encoder cannot be opened ({error}); give its new place as vae") from error
    if weights_of(vae) != weights:
        raise InputError(f"the run was trained in the latents of another auto-encoder than {name}; give that as vae")
    return vae
