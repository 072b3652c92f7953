"""From any module to a denoiser."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.diffusers_layers import diffusers_anatomy, is_diffusers_network
from diffprobe.denoisers.diffusers_network import DiffusersDenoiser, inputs_for_condition
from diffprobe.denoisers.network import Call, NetworkDenoiser, bound, call_network, condition_classes, for_each_sample
from diffprobe.denoisers.preconditioning import Preconditioning, is_shipped, named_preconditioning
from diffprobe.encoders import Layout, Provenance
from diffprobe.encoders.discovery import Anatomy, discover, evaluating
from diffprobe.errors import InputError, cause_of, checks_keywords
from diffprobe.networks import NETWORKS
from diffprobe.randomness import keyed
from diffprobe.workarounds.wrappers import unwrapped

Predict = Callable[[Tensor, Tensor], Tensor]  # x, c_noise -> the prediction under the null condition


@checks_keywords
def wrap(
    network: nn.Module,
    shape: Sequence[int],
    preconditioning: str | Preconditioning,
    layers: Sequence[str] | None = None,
    bottleneck: str | None = None,
    name: str | None = None,
    num_timesteps: int = 1000,
    layouts: Mapping[str, str | Layout] | None = None,
    null_condition: int | Tensor | None = None,
    call: Call | None = None,
    time_scale: float | None = None,
    vae: nn.Module | None = None,
) -> NetworkDenoiser:
    """Make a denoiser of a module. The weights are shared.

    Args:
        network: It is called as `network(x, c_noise)`, with x (B, *shape) and c_noise (B,). A condition (B, ...) is
            the third argument. It returns a tensor shaped like x, alone or first in a tuple or dataclass. Of twice
            as many channels, the first half is taken. It may be compiled, or inside DataParallel or DDP.
        shape: One input of the network, such as (3, 32, 32).
        preconditioning: How it was trained: ddpm, vp, ve, edm, x0, flow, sit, repa, or a `Preconditioning`.
        layers: Submodule names or patterns, such as `blocks.*`. By default, its blocks.
        bottleneck: The default layer. By default the middle block, or the one with the smallest feature map.
        name: The `model` column of its results. By default the module's class.
        num_timesteps: The length of a ddpm or flow schedule.
        layouts: For some layers, the axes of their output, such as "BHWC". By default a trial pass finds them.
        null_condition: What a conditional network gets when no condition is given: a class, or a tensor (1, ...).
        call: For any other signature: `call(module, x, c_noise)`, with a fourth argument if it takes conditions.
        time_scale: For flow, sit and repa: the network's time runs from 0 to this.
        vae: A diffusers auto-encoder in whose latents the network works. The denoiser then takes images.

    Returns:
        A denoiser for `sweep` and the callbacks.
    """
    if not isinstance(network, nn.Module):
        raise InputError(f"wrap takes a torch module, not a {type(network).__name__}")
    network = unwrapped(network)
    if isinstance(preconditioning, str):
        preconditioning = named_preconditioning(preconditioning, num_timesteps, time_scale)
    elif time_scale is not None:
        raise InputError("time_scale goes with the name of a preconditioning; give it to the Flow itself")

    def find_anatomy(predict: Predict) -> Anatomy:
        return _anatomy(network, predict, shape, layers, bottleneck, layouts)

    denoiser: NetworkDenoiser
    if call is None and is_diffusers_network(network):
        denoiser = _of_diffusers(network, shape, preconditioning, null_condition, find_anatomy)
    else:
        denoiser = _of_module(network, shape, preconditioning, null_condition, call, find_anatomy)
    if vae is not None:
        if not isinstance(vae, nn.Module) or not hasattr(vae, "config"):
            raise InputError("wrap's vae is a diffusers module, such as AutoencoderKL.from_pretrained(NAME)")
        denoiser.use_latents_of(vae)
    denoiser.provenance = Provenance(name or type(network).__name__)
    return denoiser


def _of_diffusers(
    network: nn.Module,
    shape: Sequence[int],
    preconditioning: Preconditioning,
    null_condition: int | Tensor | None,
    find_anatomy: Callable[[Predict], Anatomy],
) -> DiffusersDenoiser:
    inputs = inputs_for_condition(network, _as_batch_of_one(null_condition))
    usual = DiffusersDenoiser(network, preconditioning, inputs, shape)
    anatomy = find_anatomy(lambda x, c_noise: usual.call_network(x, c_noise, None))
    return DiffusersDenoiser(network, preconditioning, inputs, shape, anatomy)


def _of_module(
    network: nn.Module,
    shape: Sequence[int],
    preconditioning: Preconditioning,
    null_condition: int | Tensor | None,
    call: Call | None,
    find_anatomy: Callable[[Predict], Anatomy],
) -> NetworkDenoiser:
    function = network.forward if call is None else bound(network, call)
    classes = condition_classes(network) or _classes_of_label_embedder(network)
    is_self_sufficient = call is not None and _takes(function, 2)  # a default of its own must not be replaced
    if null_condition is None and classes and _takes(function, 3) and not is_self_sufficient:
        null_condition = classes
    null = _as_batch_of_one(null_condition)
    _require_signature(function, null, "the network" if call is None else "`call`")

    def predict(x: Tensor, c_noise: Tensor, module: nn.Module = network) -> Tensor:
        return call_network(bound(module, call), x, c_noise, for_each_sample(null, x))

    anatomy = find_anatomy(predict)
    if call is not None:
        _require_use_of_argument(network, predict, shape)
    condition_spec = None
    if null is not None:
        condition_spec = ConditionSpec(classes or None, null.ndim - 1)
    elif _takes(function, 3) and not hasattr(network, "condition_classes"):  # else it was built without classes
        condition_spec = ConditionSpec()
    denoiser = NetworkDenoiser(network, preconditioning, shape, anatomy, condition_spec, null, call)
    denoiser.recipe = _recipe(network, preconditioning) if call is None else None
    return denoiser


def _anatomy(
    network: nn.Module,
    predict: Predict,
    shape: Sequence[int],
    layers: Sequence[str] | None,
    bottleneck: str | None,
    layouts: Mapping[str, str | Layout] | None,
) -> Anatomy:
    output_item = 0
    if is_diffusers_network(network):
        usual = diffusers_anatomy(network, shape)
        output_item = usual.output_item
        layouts = {**usual.layouts, **(layouts or {})}
        if layers is None:
            layers = usual.layers
            bottleneck = bottleneck or usual.bottleneck

    def trial_call(x: Tensor) -> None:
        with _blaming_the_call(x):
            predict(x, torch.ones(len(x)).to(x))

    return discover(network, trial_call, shape, layers, bottleneck, layouts, output_item)


@contextmanager
def _blaming_the_call(x: Tensor) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the network failed on x {tuple(x.shape)} and a float c_noise ({len(x)},): {cause_of(error)}. Check "
            "`shape`; for other arguments, give call=lambda module, x, c_noise: module(...)"
        ) from error


def _as_batch_of_one(condition: int | Tensor | None) -> Tensor | None:
    return None if condition is None else ConditionSpec().for_batch(condition, 1).detach().clone()


def _classes_of_label_embedder(network: Any) -> int:
    """DiT's code and its descendants keep the null class as one more row, if they were trained with it."""
    embedder = getattr(network, "y_embedder", None)
    classes = getattr(embedder, "num_classes", 0)
    rows = getattr(getattr(embedder, "embedding_table", None), "num_embeddings", 0)
    return classes if rows == classes + 1 else 0


def _takes(function: Callable[..., Any], count: int) -> bool:
    """Whether it can be called with that many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _require_signature(function: Callable[..., Any], null: Tensor | None, what: str) -> None:
    if _takes(function, 2 if null is None else 3):
        return
    if null is None and _takes(function, 3):
        raise InputError(f"{what} needs a condition; give null_condition, which it gets when there is none")
    if _takes(function, 2):
        raise InputError(f"null_condition is given, but {what} has no argument for a condition")
    raise InputError(f"{what} has other arguments than expected; give call=lambda module, x, c_noise: module(...)")


def _require_use_of_argument(network: nn.Module, predict: Callable[..., Tensor], shape: Sequence[int]) -> None:
    """Sweeps run copies. A `call` that names the network itself would give the trained one for an untrained twin."""
    stand_in = copy.copy(network)

    def refuse_original(module: nn.Module, inputs: Any) -> None:
        if module is network:
            raise InputError("`call` must run the module that it gets as its first argument, not the original network")

    x = torch.zeros(2, *shape).to(next(network.parameters(), torch.empty(0)))
    with evaluating(network), keyed("trial"), network.register_forward_pre_hook(refuse_original), _blaming_the_call(x):
        predict(x, torch.ones(len(x)).to(x), stand_in)


def _recipe(network: nn.Module, preconditioning: Preconditioning) -> list[Any] | None:
    """Only shipped code is fixed by its arguments."""
    if type(network) not in NETWORKS.values() or not is_shipped(preconditioning):
        return None
    recipe = [
        type(network).__name__,
        type(preconditioning).__name__,
        getattr(preconditioning, "prediction", None),
        network.arguments,
        preconditioning.levels.table,
    ]
    return [*recipe, preconditioning.settings()] if preconditioning.settings() else recipe
