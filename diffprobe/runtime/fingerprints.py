"""Names for what a model or a tap computes. User code has no recipe, so its answer to a fixed input stands in."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import product

import torch
from torch import Tensor, nn

from diffprobe import __version__
from diffprobe.code_digests import code_digests
from diffprobe.denoisers import Denoiser
from diffprobe.denoisers.network import public_config
from diffprobe.encoders import Encoder, Output, Tap
from diffprobe.encoders.discovery import evaluating
from diffprobe.files import digest
from diffprobe.randomness import stream
from diffprobe.runtime.stock import is_stock, own_sources, structure, user_code
from diffprobe.tensor_digests import tensor_fingerprint

_TRIAL_SIGMAS = (0.05, 2.0)


def model_fingerprint(encoder: Encoder) -> str:
    """Sweep folders store it, so it must stay the same from one release to the next."""
    tensors = dict(encoder.state_dict())
    if not is_stock(encoder):
        for sigma in _TRIAL_SIGMAS:
            answer = _answer(encoder, sigma, _all_taps(encoder), posterior=isinstance(encoder, Denoiser))
            for tap, features in answer.features.items():
                tensors[f"{sigma} {tap.layer}"] = features
            tensors[f"{sigma}"] = answer.posterior
    return digest(tensor_fingerprint(tensors), encoder.recipe, encoder.shape)


def code_fingerprint(encoder: nn.Module) -> str:
    """The code behind a model, for the cache. Unlike `model_fingerprint`, it changes with harmless edits too."""
    libraries = [version(name) for name in ("diffusers", "timm", "transformers")]
    return digest(structure(encoder), code_digests(user_code(encoder)), own_sources(), libraries)


def auto_encoder_fingerprint(auto_encoder: nn.Module) -> str | None:
    """None if user code is involved, whose latents are then not kept."""
    if any(user_code(auto_encoder)):
        return None
    return digest(
        tensor_fingerprint(auto_encoder.state_dict()), public_config(auto_encoder), code_fingerprint(auto_encoder)
    )


def behaviour(
    encoder: Encoder, x: Tensor, sigmas: Iterable[float | None], conditions: Mapping[str, Tensor | None]
) -> dict[str, str]:
    """What `model_fingerprint` cannot hold, by a name for each part: a model is the same if the shared parts are.

    User code is tried on the samples x, clean and noisy, at each level and with each of the named conditions.
    """
    if is_stock(encoder):
        versions = f"diffprobe {__version__}, torch {torch.__version__}, diffusers {version('diffusers')}"
        return {f"its layers' settings ({versions})": structure(encoder)}
    parts = {}
    with evaluating(encoder):
        clean = encoder.encode(x.to(next(encoder.parameters(), x)))
        noise = torch.randn(clean.shape, generator=stream("fingerprint")).to(clean)
        for sigma, (name, condition) in product(sigmas, conditions.items()):
            outputs = []
            for given in (clean, clean + (sigma or 0) * noise):
                answer = encoder.run(given, sigma, _all_taps(encoder), sigma is not None, condition)
                outputs += [*answer.features.values(), answer.posterior]
            level = "" if sigma is None else f" at sigma {sigma:.6g}"
            fingerprint = tensor_fingerprint({str(at): each for at, each in enumerate(outputs)})
            parts[f"its output{level}{name}"] = fingerprint[:16]
    return parts


def _all_taps(encoder: Encoder) -> list[Tap]:
    return encoder.taps([layer for layer in encoder.layers if layer in encoder.layouts]) if encoder.layers else []


def tap_fingerprints(encoder: Encoder, taps: Sequence[Tap]) -> dict[Tap, str]:
    """Running the user's readouts here also shows their mistakes before any long work."""
    own_taps = [tap for tap in taps if not tap.readout.is_shipped]
    answers = _answer(encoder, _TRIAL_SIGMAS[0], own_taps, posterior=False).features if own_taps else {}
    fingerprints = {}
    for tap in taps:
        answer = tensor_fingerprint({"features": answers[tap]}) if tap in answers else None
        code = code_digests([tap.readout.function])
        fingerprints[tap] = digest(tap.layer, repr(tap.layout), tap.readout.name, answer, code)
    return fingerprints


def _answer(encoder: Encoder, sigma: float, taps: Sequence[Tap], posterior: bool) -> Output:
    x = torch.randn(2, *encoder.encoded_shape, generator=stream("fingerprint"))
    device = next(encoder.parameters(), x).device
    with evaluating(encoder):
        return encoder.run(x.to(device), encoder.level_near(sigma), taps, posterior)
