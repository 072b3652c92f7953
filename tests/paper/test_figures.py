"""Each figure's claims, on tables in which the truth is known."""

import json

import pytest

from diffprobe.metrics import (
    Score,
)
from diffprobe.metrics.catalog import METRICS
from diffprobe.metrics.uncertainty import exact
from diffprobe.paper import Run, Scale
from diffprobe.paper.catalog import find_figure, paper_names, shipped_names
from diffprobe.paper.figures.table1 import REMEDIES
from diffprobe.paper.reproduce import verdicts
from diffprobe.results.table import as_table, metric_columns, score_columns

HILL = [0.5, 0.6, 0.8, 0.6, 0.4]
SLOPE = [0.9, 0.7, 0.5, 0.3, 0.2]
LEVEL = [0.3] * 5
SIGMAS = [0.002, 0.06, 0.3, 1.0, 3.0]


def rows(model, values, metric="probe_accuracy", **columns):
    found = []
    for sigma, value in zip(SIGMAS, values, strict=False):
        row = {"model": model, "dataset": "data", "input": "clean", "sigma": sigma} | metric_columns(METRICS[metric]())
        found.append(row | score_columns(Score(exact(value), exact(value))) | columns)
    return found


def pick(holds, if_so, otherwise):
    return if_so if holds else otherwise


def below(values, holds):
    return [value - pick(holds, 0.1, -0.1) for value in values]


def diffusion_and_daes(holds, name):
    curve = pick(holds, HILL, SLOPE)
    return [
        row
        for model, values in ((name, curve), ("dae", below(curve, holds)))
        for metric in ("probe_accuracy", "csnr")
        for row in rows(model, values, metric)
    ]


def fig1(holds):
    curve = pick(holds, HILL, SLOPE)
    return rows("m", curve) + rows("m", curve, "posterior_accuracy") + rows("m", below(curve, holds), input="noisy")


def fig2(holds):
    small, large = pick(holds, (64, 4096), (4096, 64))
    memorizing = rows("m", [0.1], "generalization_score", subset_size=small) + rows("m", LEVEL, subset_size=small)
    return memorizing + rows("m", [0.9], "generalization_score", subset_size=large) + rows("m", HILL, subset_size=large)


def fig6(holds):
    near, far = pick(holds, (LEVEL, HILL), (HILL, LEVEL))
    swd = rows("diffusion (VP)", near, "swd") + rows("dae", far, "swd")
    cka = rows("diffusion (VP)", far, "cka") + rows("dae", near, "cka")
    return diffusion_and_daes(holds, "diffusion (VP)") + swd + cka


def fig9(holds):
    theorem = [pick(holds, 1.4, 1.6) * value for value in HILL]
    return rows("theory/optimal_posterior", HILL, "csnr") + rows("theory/theorem1", theorem, "csnr")


def table1(holds):
    return [
        row
        for step, remedy in enumerate(REMEDIES)
        for row in rows(remedy.name, [0.5 + step * pick(holds, 0.05, -0.05)])
    ]


def ensemble(holds):
    return rows("m", HILL, "ensemble_accuracy", label_noise=0.2) + rows("m", below(HILL, holds), label_noise=0.2)


TABLES = {
    "fig1": fig1,
    "fig2": fig2,
    "fig3": lambda holds: rows("m", pick(holds, HILL, SLOPE), "csnr"),
    "fig4": lambda holds: diffusion_and_daes(holds, "diffusion"),
    "fig5": lambda holds: diffusion_and_daes(holds, "ddpm"),
    "fig6": fig6,
    "fig7": fig2,
    "fig8": fig1,
    "fig9": fig9,
    "table1": table1,
    "ensemble": ensemble,
}


@pytest.mark.parametrize("name", [*paper_names(), "ensemble"])
@pytest.mark.parametrize(("holds", "verdict"), [(True, "reproduced"), (False, "not reproduced")])
def test_verdicts_follow_the_truth(name, holds, verdict):
    assert set(verdicts(find_figure(name), as_table(TABLES[name](holds)))["verdict"]) == {verdict}


@pytest.mark.parametrize("scale", ["smoke", "cpu", "paper"])
def test_a_name_stands_for_one_run(scale):
    runs = [
        run
        for name in shipped_names()
        for source in find_figure(name).sources(Scale.named(scale))
        for run in source.runs
    ]
    assert len({run.name for run in runs}) == len({(run.label, json.dumps(run.config, sort_keys=True)) for run in runs})
    assert Run("a", {"lr": 1}).name != Run("a", {"lr": 2}).name
