"""The errors that the command line reports as one line, and the checks that raise them."""

import difflib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)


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


def require_count(**values: int | None) -> None:
    """Every value that is given must be a whole number above zero."""
    for name, value in values.items():
        if value is not None and not isinstance(value, numbers.Integral):
            raise InputError(f"{name} must be a whole number, not {value!r}")
    require_positive(**values)


def require_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {value}")


def checks_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Answers a misspelt keyword with an InputError that names the nearest one. The signature stays as it is."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for name in kwargs:
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=1)
                advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
                raise InputError(f"unknown option {name!r}; {advice}")
        return function(*args, **kwargs)

    return checked


def checks_init_keywords(kind: Class) -> Class:
    """`checks_keywords` for the constructor that `dataclass` wrote."""
    kind.__init__ = checks_keywords(kind.__init__)  # type: ignore[misc]
    return kind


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
