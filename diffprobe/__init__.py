"""Find the noise level, layer and training step at which a denoiser's features are good.

Open a model with `load`, or adapt a module of your own with `wrap`. Its `features` method reads its layers, and
`sweep` measures them. `Metric`s and `Readout`s of your own go beside the shipped names.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "Denoiser",
    "Encoder",
    "InputError",
    "Layout",
    "Metric",
    "Readout",
    "compare",
    "load",
    "load_probe",
    "plot",
    "read_results",
    "search",
    "show",
    "sweep",
    "wrap",
    "wrap_encoder",
]

if TYPE_CHECKING:
    from diffprobe.api import load_probe, search, show, sweep
    from diffprobe.denoisers import Denoiser, wrap
    from diffprobe.encoders import Encoder, Layout, Readout, wrap_encoder
    from diffprobe.errors import InputError
    from diffprobe.loading import load
    from diffprobe.metrics import Metric
    from diffprobe.results.api import compare, plot
    from diffprobe.results.store import read_results
else:
    # Each name is imported on first use, so that `diffprobe --help` does not wait for torch.
    _HOMES = {
        "Denoiser": "denoisers",
        "Encoder": "encoders",
        "InputError": "errors",
        "Layout": "encoders",
        "Metric": "metrics",
        "Readout": "encoders",
        "compare": "results.api",
        "load": "loading",
        "plot": "results.api",
        "read_results": "results.store",
        "load_probe": "api",
        "search": "api",
        "show": "api",
        "sweep": "api",
        "wrap": "denoisers",
        "wrap_encoder": "encoders",
    }
    _PACKAGES = ["callbacks", "datamodules", "datasets", "denoisers", "lightning_modules", "metrics", "networks"]

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"diffprobe.{_HOMES[name]}"), name)
        if name in _PACKAGES:
            return import_module(f"diffprobe.{name}")
        raise AttributeError(f"module 'diffprobe' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_PACKAGES, "__version__"]
