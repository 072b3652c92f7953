"""A network behind its preconditioning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from diffprobe.denoisers.base import Denoiser
from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.latent import from_latents, image_shape, latent_shape, to_latents
from diffprobe.denoisers.preconditioning import Preconditioning, per_sample
from diffprobe.encoders import Recorder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.encoders.network import convolves
from diffprobe.encoders.outputs import main_tensor
from diffprobe.errors import InputError

Call = Callable[..., Any]  # (module, x, c_noise), and a condition if there is one


class NetworkDenoiser(Denoiser):
    """D = c_skip x + c_out F(c_in x, c_noise, condition). Only F ever runs in reduced precision.

    Attributes:
        null_condition: What a conditional F gets when no condition is given, (1, ...).
        call: Runs the network, if it is not to be called as F is.
        vae: The auto-encoder in whose latents F works, if any. Noise, sigma and the posterior then live there.
    """

    null_condition: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        preconditioning: Preconditioning,
        shape: Sequence[int],
        anatomy: Anatomy,
        condition_spec: ConditionSpec | None = None,
        null_condition: Tensor | None = None,
        call: Call | None = None,
    ) -> None:
        super().__init__(shape, anatomy, preconditioning.levels, condition_spec)
        self.network = network
        self.preconditioning = preconditioning
        self.call = call
        self.vae: Any = None
        self.register_buffer("null_condition", null_condition)

    def call_network(self, x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
        return call_network(bound(self.network, self.call), x, c_noise.expand(len(x)), condition)

    def denoise(self, x: Tensor, sigma: Tensor, condition: Tensor | None, recorder: Recorder) -> Tensor:
        c_skip, c_out, c_in, c_noise = self.preconditioning.scalings(sigma)
        if condition is None:
            condition = for_each_sample(self.null_condition, x)
        with recorder.watching(self.network, self.output_item):
            prediction = self.call_network(self.preconditioning.network_input(x, c_in), c_noise, condition).float()
        return per_sample(c_skip, x) * x + per_sample(c_out, x) * prediction

    def trainable(self) -> nn.Module:
        """The module F(x, c_noise, condition) that `fit` can train further. The weights are shared."""
        return self.network

    def use_latents_of(self, vae: Any) -> None:
        """From now on it takes images, and its network gets their latents."""
        self.shape = image_shape(vae, self.shape)
        self.vae = vae
        if self.recipe is not None:
            self.recipe = [*self.recipe, public_config(vae)]

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return latent_shape(self.vae, self.shape)

    @property
    def auto_encoder(self) -> nn.Module:
        return self if self.vae is None else self.vae

    def encode(self, x: Tensor) -> Tensor:
        return x if self.vae is None else to_latents(self.vae, x)

    def decode(self, x: Tensor) -> Tensor:
        return x if self.vae is None else from_latents(self.vae, x)

    @property
    def tolerates_bf16(self) -> bool:
        return tolerates_bf16(self.network, self.preconditioning)


def bound(network: nn.Module, call: Call | None) -> Callable[..., Any]:
    return network if call is None else partial(call, network)


def call_network(network: Callable[..., Any], x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
    """The prediction, shaped like x. An unconditional network need not have a third argument."""
    if condition is None:
        return prediction_in(network(x, c_noise), x)
    return prediction_in(network(x, c_noise, condition), x)


def prediction_in(output: Any, x: Tensor) -> Tensor:
    """A network that also learns its variance puts that in a second half of the channels."""
    prediction = main_tensor(output)
    if prediction is None:
        raise InputError(f"the network returns a {type(output).__name__} that holds no tensor")
    if prediction.shape == x.shape:
        return prediction
    if prediction.shape == (len(x), 2 * x.shape[1], *x.shape[2:]):
        return prediction[:, : x.shape[1]]
    raise InputError(
        f"the network gives {tuple(prediction.shape)} for an input of {tuple(x.shape)}, and must give the same shape; "
        "in wrap, `call` can pick or reshape its output"
    )


def for_each_sample(condition: Tensor | None, x: Tensor) -> Tensor | None:
    return None if condition is None else condition.to(x.device).expand(len(x), *condition.shape[1:])


def tolerates_bf16(network: nn.Module, preconditioning: Preconditioning) -> bool:
    return convolves(network) and not preconditioning.predicts_sample


def condition_classes(network: nn.Module) -> int:
    """How many classes a network says that it is conditioned on. The next index is its null class."""
    return getattr(network, "condition_classes", 0)


def public_config(model: Any) -> dict[str, Any]:
    """A diffusers model's settings."""
    return {name: value for name, value in model.config.items() if not name.startswith("_")}
