import random
from pathlib import Path

import pytest
import torch

from diffprobe.configs import merged, read_config
from diffprobe.paper import Run, Scale
from diffprobe.paper.catalog import find_figure
from diffprobe.paper.children import Children
from diffprobe.paper.jobs import runs_of
from diffprobe.paper.runner import Runner
from diffprobe.paper.schedule import rounds


def run_of(millions, **changes):
    """A million samples are 450 TFLOP."""
    return Run(str(millions), merged(read_config("cifar10/small"), {"max_samples": int(millions * 1e6)}, changes))


def labels(groups):
    return [[run.label for run in group] for group in groups]


@pytest.mark.parametrize(
    ("millions", "expected"),
    [
        ([1, 3], [["3"], ["1"]]),
        ([1, 2], [["2", "1"]]),
        ([1, 1.5, 4], [["4", "1.5", "1"]]),
        ([1, 6, 1.5, 20], [["20"], ["6"], ["1.5", "1"]]),
        ([0.001, 0.01], [["0.01", "0.001"]]),
    ],
)
def test_only_a_long_run_that_dwarfs_the_rest_trains_alone(millions, expected):
    assert labels(rounds([run_of(each) for each in millions])) == expected


def test_runs_keep_their_order_if_one_cannot_be_counted():
    runs = [run_of(1), run_of(9), run_of(2, data={"class_path": "ImageFolder"})]
    assert rounds(runs) == [runs]


@pytest.mark.parametrize("seed", range(5))
def test_each_run_is_in_one_round(seed):
    draw = random.Random(seed)
    runs = [run_of(10 ** draw.uniform(-2, 2)) for _ in range(draw.randrange(7))]
    planned = [run for group in rounds(runs) for run in group]
    assert sorted(map(id, planned)) == sorted(map(id, runs))


@pytest.mark.parametrize(
    ("figure", "jobs", "threads"),
    [("overfit", None, [None, None]), ("overfit", 2, ["2", "2"]), ("fig3", None, ["2", "2"])],
)
def test_the_threads_that_a_figures_runs_get_of_four_cores(monkeypatch, figure, jobs, threads):
    """None leaves a run all the cores."""
    given = []

    def start(children, command):
        given.append(children._environment.get("OMP_NUM_THREADS"))
        return 0

    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(Children, "run", start)
    Runner(Path("out")).train(runs_of(find_figure(figure).sources(Scale.named("cpu"))), jobs)
    assert given == threads
