"""The inputs that a text-conditioned diffusers network gets for a prompt, or for none."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from diffprobe.errors import InputError, reading, require_choice
from diffprobe.loading.repository import Part, Repository

_TEXT_CLASSES = (
    *("CLIPTextModel", "CLIPTextModelWithProjection", "T5EncoderModel"),
    *("CLIPTokenizer", "CLIPTokenizerFast", "T5Tokenizer", "T5TokenizerFast"),
)
Inputs = dict[str, Tensor]


def _stable_diffusion(pipeline: Any, network: Any, prompt: str | None, size: Sequence[int]) -> Inputs:
    return {"encoder_hidden_states": pipeline.encode_prompt(prompt or "", "cpu", 1, False)[0]}


def _sdxl(pipeline: Any, network: Any, prompt: str | None, size: Sequence[int]) -> Inputs:
    """With no prompt it gets what its pipeline guides away from. It is told that the image is whole and uncropped."""
    tokens, null_tokens, pooled, null_pooled = pipeline.encode_prompt(prompt or "", device="cpu")
    return {
        "encoder_hidden_states": null_tokens if prompt is None else tokens,
        "text_embeds": null_pooled if prompt is None else pooled,
        "time_ids": torch.tensor([[*size, 0, 0, *size]]),
    }


def _stable_diffusion_3(pipeline: Any, network: Any, prompt: str | None, size: Sequence[int]) -> Inputs:
    tokens, _, pooled, _ = pipeline.encode_prompt(prompt or "", None, None, "cpu", do_classifier_free_guidance=False)
    return {"encoder_hidden_states": tokens, "pooled_projections": pooled}


def _flux(pipeline: Any, network: Any, prompt: str | None, size: Sequence[int]) -> Inputs:
    """A model that was distilled from guidance is told the strength 1, which means none."""
    tokens, pooled, _ = pipeline.encode_prompt(prompt or "", None, "cpu")
    inputs = {"encoder_hidden_states": tokens, "pooled_projections": pooled}
    return inputs | {"guidance": torch.ones(1)} if network.config.guidance_embeds else inputs


_PIPELINES: dict[str, Callable[[Any, Any, str | None, Sequence[int]], Inputs]] = {
    "StableDiffusionPipeline": _stable_diffusion,
    "StableDiffusionXLPipeline": _sdxl,
    "StableDiffusion3Pipeline": _stable_diffusion_3,
    "FluxPipeline": _flux,
}


def check_text_pipeline(repository: Repository) -> None:
    """From its configs alone. Only known classes are ever built, whatever the files name."""
    if not repository.has("model_index.json"):
        raise InputError(f"the network needs text encoders, and {repository.name} is no whole pipeline")
    index = repository.read("model_index.json")
    require_choice("text-conditioned pipeline", index.get("_class_name"), _PIPELINES)
    for name, kind in _text_parts(index).items():
        require_choice(f"class for {name}", kind, _TEXT_CLASSES)


@torch.no_grad()
def prompt_inputs(repository: Repository, network: Any, prompt: str | None, size: Sequence[int]) -> Inputs:
    """By the network's keyword, each with a batch axis of one. `size` is the images' height and width."""
    kind = repository.read("model_index.json")["_class_name"]
    with reading(f"the text encoders of {repository.name}"):
        inputs = _PIPELINES[kind](_text_pipeline(repository, network), network, prompt, size)
    return {name: value.float() for name, value in inputs.items()}


def _text_parts(index: dict[str, Any]) -> dict[str, str]:
    parts = {name: part for name, part in index.items() if name.startswith(("text_encoder", "tokenizer"))}
    return {name: kind for name, (_, kind) in parts.items() if kind}


def _text_pipeline(repository: Repository, network: Any) -> Any:
    """The pipeline with nothing in it but its network, text encoders and tokenizers."""
    import diffusers
    import transformers

    index = repository.read("model_index.json")
    parts: dict[str, Any] = {name: None for name, part in index.items() if isinstance(part, list)}
    parts["unet" if "unet" in parts else "transformer"] = network
    for name, kind in _text_parts(index).items():
        if name.startswith("tokenizer"):
            parts[name] = getattr(transformers, kind).from_pretrained(repository.folder / name)
        else:
            parts[name] = Part(repository, name).build(getattr(transformers, kind), dtype=torch.float32)
    return getattr(diffusers, index["_class_name"]).from_pretrained(repository.folder, low_cpu_mem_usage=False, **parts)
