"""Find the noise level, layer and training step at which a denoiser's features are good."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that `diffprobe --help` does not wait for torch.
_EXPORTS = {
    "InputError": "diffprobe.errors",
    "load": "diffprobe.loading",
    "read_results": "diffprobe.evaluation.results",
    "sweep": "diffprobe.api",
    "wrap": "diffprobe.denoisers.network",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'diffprobe' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
