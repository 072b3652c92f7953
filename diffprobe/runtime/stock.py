"""Whether a model is library code alone, so that its weights and settings fix what it computes."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from torch import nn

from diffprobe.encoders import Encoder
from diffprobe.files import digest
from diffprobe.workarounds.torch_internals import forward_hooks

_LIBRARIES = (
    *("builtins", "collections", "enum", "numpy", "torch"),
    *("diffprobe", "diffusers", "timm", "torch_fidelity", "transformers"),
)
_SOURCES_OF_FEATURES = (
    "datasets/views.py",
    "denoisers/*.py",
    "encoders/*.py",
    "loading/*.py",
    "networks/*.py",
    "runtime/generation.py",
    "workarounds/*.py",
)


def is_stock(encoder: Encoder) -> bool:
    """A hook, a patched `forward` or a layer of the user's makes any model user code."""
    return encoder.recipe is not None and not any(user_code(encoder))


def user_code(encoder: nn.Module) -> Iterator[object]:
    """The classes and functions in a model that are no library's."""
    for module in encoder.modules():
        yield from forward_hooks(module)
        for value in (module, type(module).forward, *vars(module).values()):
            part = value.func if isinstance(value, partial) else value
            if _package_of(part) not in _LIBRARIES:
                yield part if hasattr(part, "__qualname__") else type(part)


def _package_of(value: object) -> str:
    """A function's globals tell where it was written, even if it has taken another's name."""
    module = getattr(value, "__globals__", {}).get("__name__") if callable(value) else None
    return (module or type(value).__module__).partition(".")[0]


def structure(encoder: nn.Module) -> str:
    """A digest of each layer's class and plain settings. It shows a swapped activation, or a changed epsilon."""
    return digest([(name, type(module).__name__, _settings(module)) for name, module in encoder.named_modules()])


def _settings(module: nn.Module) -> dict[str, object]:
    public = {name: value for name, value in vars(module).items() if not name.startswith("_") and name != "training"}
    plain = int | float | str | None
    return {name: value if isinstance(value, plain) else _summary(value) for name, value in public.items()}


def _summary(value: object) -> object:
    if isinstance(value, tuple | list) and all(isinstance(item, int | float | str) for item in value):
        return value
    return getattr(value, "__qualname__", type(value).__name__)


@cache
def own_sources() -> str:
    """A digest of the package's code that computes features, since researchers edit it in place."""
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _SOURCES_OF_FEATURES for path in package.glob(pattern))
    return digest([path.read_text("utf-8") for path in paths])
