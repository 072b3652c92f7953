"""Opens diffusers models, using known classes only. Whatever is refused is refused from the configs alone."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.diffusers_layers import DIT, KINDS, sample_shape
from diffprobe.denoisers.diffusers_network import DiffusersNetwork, inputs_for_condition
from diffprobe.denoisers.latent import image_shape
from diffprobe.denoisers.schedulers import SCORE_SDE
from diffprobe.denoisers.spec import DenoiserSpec, network_name
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, reading, require_choice
from diffprobe.loading.auto_encoders import SUBFOLDERS, find_auto_encoder, open_auto_encoder
from diffprobe.loading.options import LoadOptions
from diffprobe.loading.prompts import check_text_pipeline, prompt_inputs
from diffprobe.loading.repository import Part, Repository
from diffprobe.networks.embeddings import with_mean_as_null_class

NETWORK_FOLDERS = ("unet_ema", "transformer_ema", "unet", "transformer")
TRAINING_CHECKPOINT = re.compile(r"checkpoint-(?P<step>\d+)")
_SCHEDULER_FILES = ("scheduler/scheduler_config.json", "scheduler_config.json")


@dataclass(frozen=True)
class _Files:
    """A `network`, and the `pipeline` that has its other parts. A training script saves the two apart."""

    network: Part
    pipeline: Repository
    provenance: Provenance

    @classmethod
    def of(cls, repository: Repository) -> "_Files":
        network = repository.part(*NETWORK_FOLDERS, "")
        if network is None:
            raise InputError(f"{repository.name} has no unet or transformer; for other pipelines, use diffprobe.wrap")
        if repository.hub_id is not None:
            return cls(network, repository, Provenance(repository.name, source=repository.location))
        folder = network.folder
        if folder.name in NETWORK_FOLDERS and not any((folder / file).exists() for file in _SCHEDULER_FILES):
            folder = folder.parent
        checkpoint = TRAINING_CHECKPOINT.fullmatch(folder.name)
        is_part_of_run = checkpoint and not (folder / "model_index.json").exists()
        run = Repository(folder.parent if checkpoint else folder)
        name = run.name
        if network.folder.with_name(f"{network.folder.name}_ema").exists():
            name += " without EMA"
        provenance = Provenance(name, int(checkpoint["step"]) if checkpoint else None, source=run.location)
        return cls(network, run if is_part_of_run else Repository(folder), provenance)

    @property
    def kind(self) -> str:
        config = self.network.config
        is_early_dit = config.get("_class_name") == "Transformer2DModel" and config.get("norm_type") == "ada_norm_zero"
        return DIT if is_early_dit else config.get("_class_name", "")

    @property
    def takes_text(self) -> bool:
        return self.kind not in ("UNet2DModel", DIT)

    @property
    def scheduler(self) -> dict[str, Any] | None:
        found = [file for file in _SCHEDULER_FILES if self.pipeline.has(file)]
        return self.pipeline.read(found[0]) if found else None


def load_diffusers(repository: Repository, options: LoadOptions) -> Denoiser:
    """A pipeline, one network with its scheduler config, or a training script's checkpoint-N."""
    files = _Files.of(repository)
    _check_network(files, options)
    spec = _with_schedule(files, options)
    vae_name = options.vae or (files.pipeline.location if files.pipeline.part(*SUBFOLDERS) else None)
    vae_files = find_auto_encoder(vae_name) if vae_name else None

    import diffusers

    model = files.network.build(getattr(diffusers, files.kind), low_cpu_mem_usage=False)
    vae = open_auto_encoder(vae_files) if vae_files else None
    shape = image_shape(vae, sample_shape(model))
    if files.takes_text:
        inputs = prompt_inputs(files.pipeline, model, options.prompt, shape[1:])
    else:
        inputs = inputs_for_condition(model, _add_null_class(model))
    network = DiffusersNetwork(model, inputs)
    spec = replace(spec, shape=list(shape), network=network_name(network), arguments=network.arguments)
    spec = replace(spec, vae=vae_files.repository.location if vae_files else None)
    return spec.assemble(network, replace(files.provenance, prompt=options.prompt), vae).eval()


def _check_network(files: _Files, options: LoadOptions) -> None:
    name = files.provenance.name
    if files.kind not in KINDS:
        raise InputError(f"{name} is a {files.kind or 'model of unknown class'}, which only diffprobe.wrap can take")
    allowed = ["preconditioning", "time_scale", "vae"]
    if files.takes_text:
        check_text_pipeline(files.pipeline)
        allowed.append("prompt")
    options.allow_only(f"{name}, a {files.kind}", *allowed)
    config = files.network.config
    if config.get("class_embed_type") or (files.takes_text and config.get("num_class_embeds")):
        raise InputError(f"{name} takes a further input in place of a class; use diffprobe.wrap with `call`")
    if config.get("in_channels", 0) > (config.get("out_channels") or math.inf):
        raise InputError(f"{name} takes a mask or an image beside the noisy one; use diffprobe.wrap with `call`")
    require_choice("added conditioning", str(config.get("addition_embed_type")), ("None", "text_time"))
    if config.get("time_embedding_type") == "fourier" and (files.scheduler or {}).get("_class_name") != SCORE_SDE:
        raise InputError(f"{name} has a Fourier embedding, which takes sigma, not timesteps; use diffprobe.wrap")


def _with_schedule(files: _Files, options: LoadOptions) -> DenoiserSpec:
    """A spec that has yet to get its network."""
    scheduler = files.scheduler
    if scheduler is not None:
        options.allow_only(f"{files.pipeline.name}, which records its own preconditioning", "vae", "prompt")
        spec = DenoiserSpec([], "", {}, scheduler.get("_class_name", "DDPMScheduler"), scheduler=scheduler)
    elif options.preconditioning:
        spec = DenoiserSpec([], "", {}, options.preconditioning, time_scale=options.time_scale)
    else:
        raise InputError(
            f"{files.pipeline.folder} has no scheduler_config.json, so its noise schedule is unknown; put that "
            "file there, or give --preconditioning"
        )
    with reading(f"the scheduler of {files.pipeline.name}"):
        spec.make_preconditioning()
    return spec


def _add_null_class(model: Any) -> Tensor | None:
    """A class-conditional UNet names no null class, so it gets one, and this is its index."""
    embedding = getattr(model, "class_embedding", None)
    if embedding is None:
        return None
    classes = embedding.num_embeddings
    model.class_embedding = nn.Embedding.from_pretrained(with_mean_as_null_class(embedding.weight), freeze=False)
    model.register_to_config(num_class_embeds=classes + 1)
    return torch.tensor([classes])
