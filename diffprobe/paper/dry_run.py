"""What a `figure` command would do."""

from collections.abc import Sequence

from diffprobe.paper.cost import Cost, training_cost
from diffprobe.paper.jobs import Source, runs_of, sweeps_of
from diffprobe.paper.runner import Runner

_TERA = 1e12


def dry_run(runner: Runner, sources: Sequence[Source]) -> str:
    """Each job, whether it is done, and what training is left."""
    lines = []
    costs_left = []
    for run in runs_of(sources):
        cost = training_cost(run)
        is_done = runner.is_finished(run)
        if not is_done:
            costs_left.append(cost)
        lines.append(f"fit    {_state(is_done)}{run.name:<48}{_amount(cost)}")
    for source in sweeps_of(sources):
        lines.append(f"sweep  {_state(runner.is_finished(source))}{source.name}")
    lines.append(_total(costs_left))
    return "\n".join(lines)


def _state(is_done: bool) -> str:
    return "done  " if is_done else "to do "


def _amount(cost: Cost | None) -> str:
    if cost is None:
        return f"{'not counted':>21}"
    return f"{cost.samples:>13,} samples {cost.operations / _TERA:>13,.1f} TFLOP"


def _total(costs: Sequence[Cost | None]) -> str:
    operations = sum(cost.operations for cost in costs if cost is not None)
    on_cpu = f"{operations / 1e11 / 3600:,.2f} h at 100 GFLOP/s (two CPU cores)"
    on_gpu = f"{operations / 1e14 / 3600:,.2f} h at 100 TFLOP/s (one GPU)"
    left_out = "Sweeps and the runs that are not counted" if None in costs else "Sweeps"
    return f"Training left: {operations / _TERA:,.0f} TFLOP, or {on_cpu}, {on_gpu}. {left_out} come on top."
