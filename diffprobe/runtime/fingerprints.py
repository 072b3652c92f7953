"""Names for what a model or a tap computes. User code has no recipe, so its answer to a fixed input stands in."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Output, Tap
from diffprobe.encoders.discovery import evaluating
from diffprobe.files import digest
from diffprobe.randomness import stream

_TRIAL_SIGMAS = (0.05, 2.0)


def model_fingerprint(encoder: Encoder) -> str:
    """Sweep folders store it, so it must stay the same from one release to the next."""
    tensors = dict(encoder.state_dict())
    if encoder.recipe is None:
        taps = encoder.taps([layer for layer in encoder.layers if layer in encoder.layouts]) if encoder.layers else []
        for sigma in _TRIAL_SIGMAS:
            answer = _answer(encoder, sigma, taps, posterior=isinstance(encoder, Denoiser))
            for tap, features in answer.features.items():
                tensors[f"{sigma} {tap.layer}"] = features
            tensors[f"{sigma}"] = answer.posterior
    return digest(tensor_fingerprint(tensors), encoder.recipe, encoder.shape)


def tap_fingerprints(encoder: Encoder, taps: Sequence[Tap]) -> dict[Tap, str]:
    """Running the user's readouts here also shows their mistakes before any long work."""
    own_taps = [tap for tap in taps if not tap.readout.is_shipped]
    answers = _answer(encoder, _TRIAL_SIGMAS[0], own_taps, posterior=False).features if own_taps else {}
    fingerprints = {}
    for tap in taps:
        answer = tensor_fingerprint({"features": answers[tap]}) if tap in answers else None
        fingerprints[tap] = digest(tap.layer, repr(tap.layout), tap.readout.name, answer)
    return fingerprints


def tensor_fingerprint(tensors: Mapping[str, Any]) -> str:
    content = hashlib.sha256()
    for name, value in tensors.items():
        if isinstance(value, Tensor):
            content.update(f"{name} {tuple(value.shape)} {value.dtype}".encode())
            content.update(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return content.hexdigest()


def _answer(encoder: Encoder, sigma: float, taps: Sequence[Tap], posterior: bool) -> Output:
    x = torch.randn(2, *encoder.encoded_shape, generator=stream("fingerprint"))
    device = next(encoder.parameters(), x).device
    with evaluating(encoder):
        return encoder.run(x.to(device), encoder.level_near(sigma), taps, posterior)
