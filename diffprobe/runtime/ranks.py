"""The processes that share one evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import distributed

from diffprobe.errors import InputError, RunError
from diffprobe.runtime.devices import default_device, require_supported


@dataclass(frozen=True)
class Ranks:
    """This process's place among `world`. Every method is collective: all ranks must call it.

    `pause` is called by all ranks between pieces of work, and may raise to end the evaluation.
    """

    device: torch.device = field(default_factory=default_device)
    rank: int = 0
    world: int = 1
    pause: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        require_supported(self.device)

    @classmethod
    def of(cls, trainer: Any) -> "Ranks":
        """A Lightning Trainer's."""
        return cls(trainer.strategy.root_device, trainer.global_rank, trainer.world_size)

    @property
    def is_writer(self) -> bool:
        return self.rank == 0

    def gather[Result](self, value: Result) -> list[Result]:
        """Every rank's value."""
        if self.world == 1:
            return [value]
        values: list[Any] = [None] * self.world
        distributed.all_gather_object(values, value)
        return values

    def distribute[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Runs each job on one rank, and gives every rank all results in order, or the same error."""
        self.pause()
        return self._run_in_turn(jobs)

    def on_writer[Result](self, job: Callable[[], Result]) -> Result:
        """Runs `job` on the rank that writes, without a pause, and gives every rank its result."""
        return self._run_in_turn([job])[0]

    def _run_in_turn[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        own_results: list[Result] | Exception
        try:
            own_results = [job() for job in jobs[self.rank :: self.world]]
        except (InputError, RunError) as error:
            own_results = error
        results: list[Any] = [None] * len(jobs)
        for rank, part in enumerate(self.gather(own_results)):
            if isinstance(part, Exception):
                raise part
            results[rank :: self.world] = part
        return results
