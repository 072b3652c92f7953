"""The errors that the command line reports as one line, and the checks that raise them."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in what the user gave: an option, a config, a model or data."""


class RunError(RuntimeError):
    """Work that started and cannot go on."""


def require_choice(kind: str, value: object, valid: Iterable[str]) -> None:
    choices = list(valid)
    if value not in choices:
        raise InputError(f"unknown {kind} {value!r}; choose from {', '.join(choices)}")


def require_positive(**values: float | None) -> None:
    """Every value that is given must be finite and above zero."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be positive, not {value}")


def require_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {value}")


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Blame `what` for whatever a library's reader raises; those raise many unrelated types."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"cannot read {what}: {cause}") from error
