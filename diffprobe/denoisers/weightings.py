"""Weights on |D - x0|^2 at each noise level, to take the place of 1 / c_out^2."""

from collections.abc import Callable

import torch
from torch import Tensor

from diffprobe.errors import InputError, require_choice
from diffprobe.user_code import import_named

Weighting = Callable[[Tensor], Tensor]
_MIN_SNR_GAMMA = 5

# The first four equal a plain squared error on what they are named after.
WEIGHTINGS: dict[str, Weighting] = {
    "x0": torch.ones_like,
    "noise": lambda sigma: sigma**-2,
    "v": lambda sigma: 1 + sigma**-2,
    "velocity": lambda sigma: (1 + 1 / sigma) ** 2,
    "edm": lambda sigma: 4 + sigma**-2,
    "min_snr": lambda sigma: (sigma**-2).clamp(max=_MIN_SNR_GAMMA),  # Hang et al. (2023)
}


def as_weighting(given: str | Weighting) -> Weighting:
    """From a shipped name, `module.function` or a function."""
    if isinstance(given, str) and "." not in given:
        require_choice("weighting", given, WEIGHTINGS)
        return WEIGHTINGS[given]
    weighting = import_named(given) if isinstance(given, str) else given
    if not callable(weighting):
        raise InputError(f"the weighting {given} is no function of sigma")
    return weighting
