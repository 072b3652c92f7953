"""Which runs train side by side on a CPU, and which get all of its cores.

The plan follows from the configs alone, never from the clock: the number of threads changes a run's rounding.
"""

from collections.abc import Sequence

from diffprobe.paper.cost import training_cost
from diffprobe.paper.jobs import Run

_LEAST_OPERATIONS_ALONE = 5e13  # a smaller run, such as an MLP's, has steps too short to gain from more threads
_TIMES_THE_REST = 2  # at 1 it would gain nothing, as threads share work less well than processes


def rounds(runs: Sequence[Run]) -> list[list[Run]]:
    """Groups that train one after the other, with the costliest runs first so that the cores finish together.

    A run that dwarfs all the rest is a group of its own. Beside them it would keep its few cores long after
    the others had gone idle.
    """
    operations: dict[Run, float] = {}
    for run in runs:
        cost = training_cost(run)
        if cost is None:
            return [list(runs)]
        operations[run] = cost.operations
    waiting = sorted(runs, key=lambda run: operations[run], reverse=True)
    groups = []
    while len(waiting) > 1 and _dwarfs_the_rest([operations[run] for run in waiting]):
        groups.append([waiting.pop(0)])
    return [*groups, waiting]


def _dwarfs_the_rest(operations: Sequence[float]) -> bool:
    largest, *rest = operations
    return largest >= _LEAST_OPERATIONS_ALONE and largest > _TIMES_THE_REST * sum(rest)
