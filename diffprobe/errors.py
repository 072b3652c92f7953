"""The errors that the command line reports as one line, and the checks that raise them."""

import difflib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

MAX_SIDE = 2048
_LONGEST_MESSAGE = 560
_LONGEST_LIST = 260


class _Brief(Exception):
    """A message quotes users' names and libraries' errors, of any length. The advice at its end is always kept."""

    def __init__(self, message: str) -> None:
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE - 200]} ... {message[-195:]}"
        super().__init__(message)


class InputError(_Brief, ValueError):
    """A mistake in what the user gave: an option, a config, a model or data."""


class RunError(_Brief, RuntimeError):
    """Work that started and cannot go on."""


def listed(items: Iterable[object], length: int = _LONGEST_LIST) -> str:
    """As many of the items as fit in about `length` characters, and how many more there are."""
    texts = [str(item) for item in items]
    shown = max(1, sum(end <= length for end in accumulate(len(text) + 2 for text in texts)))
    rest = f" and {len(texts) - shown:,} more" if len(texts) > shown else ""
    return ", ".join(texts[:shown]) + rest


def require_choice(kind: str, value: object, valid: Iterable[str]) -> None:
    choices = list(valid)
    if value not in choices:
        raise InputError(f"unknown {kind} {value!r}; choose from {listed(choices)}")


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


def height_and_width(resolution: int | Sequence[int]) -> tuple[int, int]:
    pair = list(resolution) if isinstance(resolution, Iterable) else [resolution, resolution]
    if len(pair) != 2 or not all(isinstance(side, numbers.Integral) and 1 <= side <= MAX_SIDE for side in pair):
        raise InputError(f"resolution must be one or two numbers from 1 to {MAX_SIDE}, not {resolution}")
    return int(pair[0]), int(pair[1])


def checks_keywords[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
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


def checks_init_keywords[Class: type](kind: Class) -> Class:
    """`checks_keywords` for the constructor that `dataclass` wrote."""
    kind.__init__ = checks_keywords(kind.__init__)  # type: ignore[misc]
    return kind


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Blame `what` for whatever a library's reader raises; those raise many unrelated types."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(f"cannot read {what}: {cause_of(error)}") from error


def cause_of(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
