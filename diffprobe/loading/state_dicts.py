"""Opens other people's checkpoints, wherever in the file the weights lie."""

import logging
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.latent import image_shape
from diffprobe.denoisers.spec import DenoiserSpec, network_name
from diffprobe.encoders import Provenance
from diffprobe.errors import InputError, listed
from diffprobe.loading.auto_encoders import find_auto_encoder, open_auto_encoder
from diffprobe.loading.options import LoadOptions
from diffprobe.networks import DiT, dit_layout, edm_layout

_FIRST_LAYER = re.compile(rf"(?P<prefix>(.*\.)?)((?P<dit>{dit_layout.FIRST_LAYER})|{edm_layout.FIRST_LAYER})")
_AVERAGE = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
_WRAP_IT = "build the module with its own code, load the weights, and pass it to diffprobe.wrap"
# What SiT's and REPA's scripts can also train, and no shipped preconditioning describes.
_LINEAR_FLOW = {"path_type": ("linear",), "prediction": ("velocity", "v")}


def load_state_dict(path: Path, content: dict[str, Any], options: LoadOptions) -> Denoiser:
    options.allow_only(f"{path}, which is no diffprobe checkpoint", "preconditioning", "time_scale", "vae")
    arguments = _training_arguments(content)
    network, shape = _network(path, content, arguments)
    if options.preconditioning is None:
        choices = "ddpm for DiT, sit or repa" if isinstance(network, DiT) else "edm, vp or ve"
        raise InputError(f"{path} does not record how it was trained; give --preconditioning {choices}")
    if options.preconditioning in ("sit", "repa"):
        _require_linear_flow(path, arguments)
    vae_files = find_auto_encoder(options.vae) if options.vae else None
    vae = open_auto_encoder(vae_files) if vae_files else None
    spec = DenoiserSpec(
        list(image_shape(vae, shape)),
        network_name(network),
        network.arguments,  # type: ignore[arg-type]
        options.preconditioning,
        time_scale=options.time_scale,
        vae=vae_files.repository.location if vae_files else None,
    )
    return spec.assemble(network, _provenance(path), vae).eval()


def _training_arguments(content: dict[str, Any]) -> Mapping[str, Any]:
    arguments = content.get("args")
    if isinstance(arguments, Namespace):
        return vars(arguments)
    return arguments if isinstance(arguments, Mapping) else {}


def _require_linear_flow(path: Path, arguments: Mapping[str, Any]) -> None:
    for name, usual in _LINEAR_FLOW.items():
        if name in arguments and str(arguments[name]).lower() not in usual:
            raise InputError(
                f"{path} was trained with {name} {arguments[name]}, and only the velocity of a linear path is built "
                f"in; {_WRAP_IT} with a Preconditioning of your own"
            )


def _network(path: Path, content: dict[str, Any], arguments: Mapping[str, Any]) -> tuple[nn.Module, tuple[int, ...]]:
    tensors = dict(_flattened(content))
    copies = {found["prefix"]: found for name in tensors if (found := _FIRST_LAYER.fullmatch(name))}
    if not copies:
        raise InputError(f"{path} holds no diffprobe, EDM, DiT, SiT or REPA network; {_WRAP_IT}")
    *others, prefix = _from_worst_to_best(path, list(copies))
    if not _averaging(prefix) and _has_average(content, tensors):
        logging.getLogger("diffprobe").warning(
            "diffprobe: the EMA in %s does not name its weights, so those without EMA are used", path
        )
    weights: dict[str, Tensor] = {}
    for each in [*others, prefix]:  # an average may leave out what is not trained
        weights |= _under(each, tensors, list(copies))
    try:
        if copies[prefix]["dit"]:
            return dit_layout.from_dit_layout(weights, arguments.get("num_classes"))
        return edm_layout.from_edm_layout(weights)
    except InputError as error:
        raise InputError(f"{path}: {error}; {_WRAP_IT}") from error


def _flattened(content: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors in nested dictionaries, by dotted name."""
    for key, value in content.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}.")
        elif isinstance(value, Tensor):
            yield name.replace("_orig_mod.", ""), value


def _averaging(prefix: str) -> bool:
    """Some EMA classes also keep the network that they follow, as their `online_model`."""
    return _AVERAGE.search(prefix) is not None and "online" not in prefix


def _has_average(content: dict[str, Any], tensors: dict[str, Tensor]) -> bool:
    holders = [key for key, value in content.items() if isinstance(value, Mapping | list) and value]
    return any(_averaging(str(name)) for name in [*holders, *tensors])


def _from_worst_to_best(path: Path, prefixes: list[str]) -> list[str]:
    averages = [prefix for prefix in prefixes if _averaging(prefix)]
    best = averages or prefixes
    if len(best) > 1:
        raise InputError(f"{path} holds several networks ({listed(best)}); save the one that you mean by itself")
    return [prefix for prefix in prefixes if prefix not in best] + best


def _under(prefix: str, tensors: dict[str, Tensor], prefixes: list[str]) -> dict[str, Tensor]:
    """One copy of the network. Another may lie inside it, as `ema.` does in the empty prefix."""
    inner = tuple(other for other in prefixes if other != prefix and other.startswith(prefix))
    names = [name for name in tensors if name.startswith(prefix) and not name.startswith(inner)]
    return {name.removeprefix(prefix): tensors[name] for name in names}


def _provenance(path: Path) -> Provenance:
    """Training scripts save RUN/checkpoints/STEP.pt."""
    path = path.absolute()
    if not path.stem.isdecimal():
        return Provenance(path.stem, source=str(path))
    run = path.parent.parent if path.parent.name == "checkpoints" else path.parent
    return Provenance(run.name, int(path.stem), source=str(run))
