"""A diffusers network behind the denoiser interface, and as a network that `fit` can train."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.diffusers_calls import NullInputs, call_diffusers
from diffprobe.denoisers.diffusers_layers import DIT, FLUX, KINDS, diffusers_anatomy, kind_of
from diffprobe.denoisers.latent import latent_shape
from diffprobe.denoisers.network import NetworkDenoiser, public_config
from diffprobe.denoisers.preconditioning import Preconditioning, is_shipped
from diffprobe.encoders.discovery import Anatomy
from diffprobe.errors import InputError, require_choice


class DiffusersDenoiser(NetworkDenoiser):
    """`inputs` are the network's keyword arguments when it has no condition, each with a batch axis of one."""

    def __init__(
        self,
        network: Any,
        preconditioning: Preconditioning,
        inputs: dict[str, Tensor],
        shape: Sequence[int],
        anatomy: Anatomy | None = None,
    ) -> None:
        anatomy = anatomy or diffusers_anatomy(network, shape)
        super().__init__(network, preconditioning, shape, anatomy, _condition_spec(network, inputs))
        self.conditioning = NullInputs(inputs)
        if network.config.get("time_embedding_type") == "learned":
            self.levels = replace(self.levels, only=self.levels.table)
        self.recipe = _recipe(network, preconditioning)

    def call_network(self, x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
        return call_diffusers(self.network, x, c_noise, self.conditioning.for_batch(x, condition))

    def trainable(self) -> "DiffusersNetwork":
        return DiffusersNetwork(self.network, self.conditioning.tensors())

    def sized_for(self, shape: Sequence[int]) -> "DiffusersDenoiser":
        """FLUX was trained at many sizes, and its config names none."""
        if kind_of(self.network) != FLUX or len(shape) != 3 or shape[0] != self.shape[0]:
            return self
        resized = copy.copy(self)
        resized.shape = tuple(shape)
        resized.layouts = diffusers_anatomy(self.network, latent_shape(self.vae, shape)).layouts
        return resized


class DiffusersNetwork(nn.Module):
    """A diffusers `model` with its null inputs, called as F(x, c_noise, condition) and rebuilt from `arguments`."""

    def __init__(self, model: Any, inputs: dict[str, Tensor]) -> None:
        super().__init__()
        self.model = model
        self.inputs = NullInputs(inputs)
        self.condition_classes = _classes(model, inputs) or 0
        self.arguments = {
            "kind": kind_of(model),
            "config": json.loads(json.dumps(public_config(model))),
            "input_shapes": {name: list(value.shape) for name, value in inputs.items()},
        }

    @classmethod
    def from_arguments(
        cls, shape: tuple[int, ...], kind: str, config: dict[str, Any], input_shapes: dict[str, list[int]]
    ) -> "DiffusersNetwork":
        """The weights and the inputs' values are yet to be loaded."""
        import diffusers

        require_choice("diffusers model class", kind, KINDS)
        inputs = {
            name: torch.zeros(size, dtype=torch.long if name == "class_labels" else torch.float32)
            for name, size in input_shapes.items()
        }
        return cls(getattr(diffusers, kind).from_config(config), inputs)

    def get_submodule(self, target: str) -> nn.Module:
        """Layers keep the names that they have in the model."""
        return self.model.get_submodule(target)

    def forward(self, x: Tensor, c_noise: Tensor, condition: Tensor | None = None) -> Tensor:
        return call_diffusers(self.model, x, c_noise, self.inputs.for_batch(x, condition))


def inputs_for_condition(network: Any, null_condition: Tensor | None) -> dict[str, Tensor]:
    """The null inputs of a network that takes one condition or none."""
    kind = kind_of(network)
    if kind == DIT and null_condition is None:
        null_condition = torch.tensor([network.config.num_embeds_ada_norm])
    names = []
    if kind == DIT or getattr(network, "class_embedding", None) is not None:
        names.append("class_labels")
    if kind == "UNet2DConditionModel":
        names.append("encoder_hidden_states")
    if len(names) > 1 or network.config.get("addition_embed_type") or "pooled_projection_dim" in network.config:
        raise InputError("this network takes several conditions; give `call`, or open its pipeline with diffprobe.load")
    if not names:
        if null_condition is not None:
            raise InputError("null_condition is given, but the network is not conditional")
        return {}
    if null_condition is None:
        raise InputError(f"the network needs {names[0]}; give null_condition, which it gets when there is no condition")
    return {names[0]: null_condition}


def _classes(network: Any, inputs: dict[str, Tensor]) -> int | None:
    """The number of classes, if the row after theirs is the null one."""
    if list(inputs) != ["class_labels"]:
        return None
    if kind_of(network) == DIT:
        return network.config.num_embeds_ada_norm
    rows = network.config.get("num_class_embeds")
    return rows - 1 if rows and inputs["class_labels"].tolist() == [rows - 1] else None


def _condition_spec(network: Any, inputs: dict[str, Tensor]) -> ConditionSpec | None:
    if len(inputs) != 1:
        return None
    (null,) = inputs.values()
    return ConditionSpec(classes=_classes(network, inputs), axes=null.ndim - 1)


def _recipe(network: Any, preconditioning: Preconditioning) -> list[Any] | None:
    if not is_shipped(preconditioning):
        return None
    prediction = getattr(preconditioning, "prediction", "flow")
    recipe = [kind_of(network), public_config(network), prediction, preconditioning.levels.table]
    if preconditioning.settings() or not preconditioning.levels.table:
        recipe += [type(preconditioning).__name__, preconditioning.settings()]
    return recipe
