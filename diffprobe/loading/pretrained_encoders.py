"""Opens image encoders from timm and transformers. Code that a repository brings is never run."""

import inspect
import json
from dataclasses import asdict
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from diffprobe.encoders import Encoder, Provenance
from diffprobe.encoders.inception import Inception
from diffprobe.encoders.pretrained import Preprocessing, PretrainedEncoder
from diffprobe.errors import InputError, reading
from diffprobe.loading.repository import Part, Repository

TIMM = "timm/"
_COLOURS = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255))


def is_timm(repository: Repository) -> bool:
    return repository.has("config.json") and "pretrained_cfg" in repository.read("config.json")


def is_transformers(repository: Repository) -> bool:
    return repository.has("config.json") and "model_type" in repository.read("config.json")


def load_timm(name: str) -> Encoder:
    """`timm/NAME`, for any name that timm knows."""
    return _from_timm(name.removeprefix(TIMM), Provenance(name, source=name))


def load_timm_repository(repository: Repository) -> Encoder:
    model_name = f"hf-hub:{repository.hub_id}" if repository.hub_id else f"local-dir:{repository.folder}"
    return _from_timm(model_name, Provenance(repository.name, source=repository.location))


def _from_timm(model_name: str, provenance: Provenance) -> Encoder:
    import timm

    with reading(provenance.name):
        network = timm.create_model(model_name, pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(network)
    channels, height, width = config["input_size"]
    if channels != 3:
        raise InputError(f"{provenance.name} takes {channels} channels, not colour images; use diffprobe.wrap_encoder")
    deviation = torch.tensor(config["std"])
    black = -torch.tensor(config["mean"]) / deviation
    interpolation = "bicubic" if config["interpolation"] == "bicubic" else "bilinear"
    preprocessing = Preprocessing((height, width), interpolation, black.tolist(), (1 / deviation).diag().tolist())
    settings = [network.pretrained_cfg.get("architecture"), repr(network)]
    return _finished(PretrainedEncoder(network.eval(), _call_timm, preprocessing), provenance, settings)


def _call_timm(network: Any, pixels: Tensor) -> None:
    network.forward_features(pixels)


def load_inception() -> Encoder:
    """The network of the usual FID. torch-fidelity downloads its weights on first use."""
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    with reading("the weights of Inception"):
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"])
    return Inception(network).eval()


def load_transformers(repository: Repository) -> Encoder:
    """Of a model of images and text, such as CLIP, the image half."""
    import transformers

    if not repository.has("preprocessor_config.json"):
        raise InputError(
            f"{repository.name} has no preprocessor_config.json, so it is no image encoder that can be run"
        )
    with reading(repository.name):
        processor = transformers.AutoImageProcessor.from_pretrained(repository.folder, trust_remote_code=False)
        preprocessing = _preprocessing_of(processor)
    options = {"trust_remote_code": False, "dtype": torch.float32}
    model = Part(repository, "").build(transformers.AutoModel, may_lack=["pooler."], **options)
    network = getattr(model, "vision_model", model)
    if getattr(network.config, "mask_ratio", 0):
        network.config.mask_ratio = 0.0  # a masked auto-encoder would otherwise hide most patches
    with reading(f"{repository.name} as an image encoder"):
        encoder = PretrainedEncoder(network, _call_transformers, preprocessing)
    settings = json.dumps(repository.read("config.json"), sort_keys=True)
    return _finished(encoder, Provenance(repository.name, source=repository.location), settings)


def _call_transformers(network: Any, pixels: Tensor) -> None:
    """A masked auto-encoder sorts its patches by `noise`, which is random unless it is given."""
    inputs: dict[str, Any] = {"pixel_values": pixels}
    arguments = inspect.signature(network.forward).parameters
    own_side = getattr(network.config, "image_size", None)
    if "interpolate_pos_encoding" in arguments and pixels.shape[2:] != (own_side, own_side):
        inputs["interpolate_pos_encoding"] = True
    if "noise" in arguments:
        patches = pixels[0, 0].numel() // network.config.patch_size**2
        inputs["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
    network(**inputs)


def _preprocessing_of(processor: Any) -> Preprocessing:
    """Processors name their settings in many ways, so it is measured on images of one colour."""
    images = [Image.new("RGB", (224, 224), colour) for colour in _COLOURS]
    pixels = processor(images, return_tensors="pt")["pixel_values"]
    _, _, height, width = pixels.shape
    values = pixels[:, :, height // 2, width // 2]
    interpolation = "bicubic" if getattr(processor, "resample", None) == Image.Resampling.BICUBIC else "bilinear"
    return Preprocessing((height, width), interpolation, values[0].tolist(), (values[1:] - values[0]).tolist())


def _finished(encoder: PretrainedEncoder, provenance: Provenance, settings: object) -> Encoder:
    encoder.provenance = provenance
    encoder.recipe = [type(encoder.network).__name__, settings, asdict(encoder.preprocessing)]
    return encoder.eval()
