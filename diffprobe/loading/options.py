"""What a user can say about a model that its files do not."""

from dataclasses import dataclass, fields

from torch import nn

from diffprobe.errors import InputError


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `diffprobe.load`."""

    preconditioning: str | None = None
    network: type[nn.Module] | None = None
    vae: str | None = None
    time_scale: float | None = None
    prompt: str | None = None

    def allow_only(self, what: str, *names: str) -> None:
        """An option that would be ignored is an error."""
        for option in fields(self):
            if option.name not in names and getattr(self, option.name) is not None:
                raise InputError(f"{option.name} does not apply to {what}; leave the option out")
