"""Latent diffusion: the auto-encoder around the network, and the conditioning that says nothing."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffprobe.denoisers.diffusers_network import DiffusersDenoiser, public_config
from diffprobe.denoisers.preconditioning import Preconditioning
from diffprobe.errors import InputError, require_choice


class LatentDenoiser(DiffusersDenoiser):
    """Data are images; noise, sigma and the posterior live in the scaled latent space."""

    def __init__(
        self, vae: Any, network: Any, preconditioning: Preconditioning, conditioning: dict[str, Tensor]
    ) -> None:
        super().__init__(network, preconditioning, conditioning)
        self.vae, self._latent_shape = vae, self.shape
        factor = 2 ** (len(vae.config.block_out_channels) - 1)
        self.shape = vae.config.in_channels, self.shape[1] * factor, self.shape[2] * factor
        self.scale, self.shift = vae.config.scaling_factor, vae.config.get("shift_factor") or 0.0
        self.recipe.append(public_config(vae))

    @property
    def noised_shape(self) -> tuple[int, ...]:
        return self._latent_shape

    def encode(self, x: Tensor) -> Tensor:
        encoded = self.vae.encode(x, return_dict=False)[0]
        return ((encoded if isinstance(encoded, Tensor) else encoded.mode()) - self.shift) * self.scale

    def decode(self, x: Tensor) -> Tensor:
        return self.vae.decode(x / self.scale + self.shift, return_dict=False)[0]


def null_conditioning(network: Any, folder: Path) -> dict[str, Tensor]:
    """The inputs that a network got when its condition was dropped in training."""
    kind = type(network).__name__
    if kind == "DiTTransformer2DModel":
        return {"class_labels": torch.tensor([network.config.num_embeds_ada_norm])}
    if kind != "UNet2DModel":
        return _empty_prompt(network, folder)
    if network.class_embedding is not None:
        raise InputError("this UNet is class-conditional and has no null class; use diffprobe.wrap")
    return {}


def _empty_prompt(network: Any, folder: Path) -> dict[str, Tensor]:
    import diffusers

    if not diffusers.utils.is_transformers_available():
        raise InputError("a text-conditioned model needs the transformers package; install the `text` extra")
    index = json.loads((folder / "model_index.json").read_bytes())
    kind = index["_class_name"]
    require_choice("text-conditioned pipeline", kind, ("StableDiffusionPipeline", "StableDiffusion3Pipeline"))
    parts = {name: part[0] for name, part in index.items() if isinstance(part, list)}
    text = {name for name, library in parts.items() if library and name.startswith(("text_encoder", "tokenizer"))}
    for name in text:  # diffusers would import whichever library the file names
        require_choice(f"library for {name}", parts[name], ["transformers"])
    others: dict[str, Any] = dict.fromkeys(parts.keys() - text)
    others["unet" if "unet" in parts else "transformer"] = network
    pipeline = getattr(diffusers, kind).from_pretrained(folder, **others)
    with torch.no_grad():
        if kind == "StableDiffusionPipeline":
            return {"encoder_hidden_states": pipeline.encode_prompt("", "cpu", 1, False)[0].float()}
        tokens, _, pooled, _ = pipeline.encode_prompt("", "", "", "cpu", do_classifier_free_guidance=False)
    return {"encoder_hidden_states": tokens.float(), "pooled_projections": pooled.float()}
