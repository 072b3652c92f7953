"""The inputs that a diffusers network got when its condition was dropped in training."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffprobe.errors import InputError, require_choice


def null_inputs(network: Any, folder: Path) -> dict[str, Tensor]:
    """By the network's keyword, each with a batch axis of one. `folder` holds the pipeline."""
    kind = type(network).__name__
    if kind == "DiTTransformer2DModel":
        return {"class_labels": torch.tensor([network.config.num_embeds_ada_norm])}
    if kind != "UNet2DModel":
        return _empty_prompt(network, folder)
    if network.class_embedding is not None:
        raise InputError("this UNet is class-conditional and has no null class; use diffprobe.wrap")
    return {}


@torch.no_grad()
def _empty_prompt(network: Any, folder: Path) -> dict[str, Tensor]:
    pipeline = _text_pipeline(network, folder)
    if type(pipeline).__name__ == "StableDiffusionPipeline":
        return {"encoder_hidden_states": pipeline.encode_prompt("", "cpu", 1, False)[0].float()}
    tokens, _, pooled, _ = pipeline.encode_prompt("", "", "", "cpu", do_classifier_free_guidance=False)
    return {"encoder_hidden_states": tokens.float(), "pooled_projections": pooled.float()}


def _text_pipeline(network: Any, folder: Path) -> Any:
    """The pipeline with nothing loaded but its text encoders and tokenizers."""
    import diffusers

    if not diffusers.utils.is_transformers_available():
        raise InputError("a text-conditioned model needs the transformers package; install the `text` extra")
    index = json.loads((folder / "model_index.json").read_bytes())
    kind = index["_class_name"]
    require_choice("text-conditioned pipeline", kind, ("StableDiffusionPipeline", "StableDiffusion3Pipeline"))
    libraries = {name: part[0] for name, part in index.items() if isinstance(part, list)}
    given: dict[str, Any] = {}
    for name, library in libraries.items():
        if library and name.startswith(("text_encoder", "tokenizer")):
            # diffusers would import whichever library the file names.
            require_choice(f"library for {name}", library, ["transformers"])
        else:
            given[name] = None
    given["unet" if "unet" in libraries else "transformer"] = network
    return getattr(diffusers, kind).from_pretrained(folder, **given)
