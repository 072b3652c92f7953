"""The processes that share one evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import distributed

from diffprobe.errors import InputError, RunError

T = TypeVar("T")


def default_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


@dataclass(frozen=True)
class Ranks:
    """This process's place among `world`. Every method is collective: all ranks must call it.

    `pause` is called by all ranks between pieces of work, and may raise to end the evaluation.
    """

    device: torch.device = field(default_factory=default_device)
    rank: int = 0
    world: int = 1
    pause: Callable[[], None] = lambda: None

    def gather(self, value: T) -> list[T]:
        if self.world == 1:
            return [value]
        values: list[Any] = [None] * self.world
        distributed.all_gather_object(values, value)
        return values

    def share(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Runs each job on one rank, and gives every rank all results in order, or the same error."""
        self.pause()
        mine: list[T] | Exception
        try:
            mine = [job() for job in jobs[self.rank :: self.world]]
        except (InputError, RunError) as error:
            mine = error
        results: list[Any] = [None] * len(jobs)
        for rank, part in enumerate(self.gather(mine)):
            if isinstance(part, Exception):
                raise part
            results[rank :: self.world] = part
        return results

    def once(self, job: Callable[[], T]) -> T:
        """Runs `job` on the rank that writes, without a pause."""
        return replace(self, pause=lambda: None).share([job])[0]
