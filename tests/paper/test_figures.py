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
from diffprobe.paper.figures.table1 import PEER, REMEDIES
from diffprobe.paper.jobs import runs_of
from diffprobe.paper.reproduce import verdicts
from diffprobe.paper.scale import SCALES
from diffprobe.results.seeds import over_seeds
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
        for row in rows(model, values, metric, step=100)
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
    ] + rows(PEER, [0.8])


def overfit(holds):
    """The probe peaks at step 2. Either memorization sets in after that, or it fades."""
    novelty = pick(holds, [1.0, 0.9, 0.1], [0.1, 0.1, 0.9])
    gaps = pick(holds, [0.0, 0.0, 0.2], [0.2, 0.2, 0.0])
    found = []
    for step, accuracy, score, gap in zip((1, 2, 3), (0.5, 0.7, 0.4), novelty, gaps, strict=True):
        found += rows("m", [accuracy, accuracy - 0.1], step=step) + rows("m", [gap, gap], "seen_gap", step=step)
        found += rows("m", [score], "generalization_score", step=step)
    return found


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
    "overfit": overfit,
}


@pytest.mark.parametrize("name", [*paper_names(), "ensemble", "overfit"])
@pytest.mark.parametrize(("holds", "verdict"), [(True, "reproduced"), (False, "not reproduced")])
def test_verdicts_follow_the_truth(name, holds, verdict):
    assert set(verdicts(find_figure(name), as_table(TABLES[name](holds)))["verdict"]) == {verdict}


ON_IMAGES = {
    "fig1": "m",
    "fig2": "m",
    "fig5": "ddpm",
    "fig6": "diffusion (VP)",
    "fig7": "m",
    "fig8": "m",
    "table1": PEER,
    "ensemble": "m",
    "overfit": "m",
}


def control_rows(model, untrained, pixels):
    found = rows(model, [0.5]) + rows("baseline/untrained", [untrained]) + rows("baseline/pixels", [pixels], sigma=None)
    return [row | {"control_of": model} for row in found]


@pytest.mark.parametrize(("name", "model"), ON_IMAGES.items())
@pytest.mark.parametrize("holds", [True, False])
def test_a_claim_is_tested_only_on_a_model_that_beats_both_baselines(name, model, holds):
    def outcome(untrained, pixels):
        table = as_table(TABLES[name](holds) + control_rows(model, untrained, pixels))
        control, *claims = verdicts(find_figure(name), table)["verdict"]
        return control, set(claims)

    assert outcome(0.3, 0.4) == ("reproduced", {pick(holds, "reproduced", "not reproduced")})
    assert outcome(0.6, 0.4) == outcome(0.3, 0.6) == ("not reproduced", {"not tested at this scale"})
    assert outcome(0.3, 0.5) == ("inconclusive", {"not tested at this scale"})


def test_a_model_that_has_not_learned_leaves_the_claims_about_others_standing():
    table = as_table(rows("a", HILL) + rows("b", HILL) + control_rows("a", 0.3, 0.6) + control_rows("b", 0.3, 0.4))
    found = verdicts(find_figure("fig1"), table).query("claim == 'Probe accuracy is unimodal'")
    assert found["verdict"].tolist() == ["not tested at this scale", "reproduced"]


def test_the_steps_of_a_run_are_not_averaged_as_seeds():
    table = as_table(
        row for seed in (0, 1) for step in (10, 20) for row in rows("m", [step / 100 + seed / 10], seed=seed, step=step)
    )
    assert over_seeds(table)["value"].tolist() == pytest.approx([0.15, 0.25])


def test_the_cpu_scale_gives_every_image_model_the_same_network_and_budget():
    sources = [source for name in ON_IMAGES for source in find_figure(name).sources(Scale.named("cpu"))]
    for run in runs_of(sources):
        network = run.config["model"]["init_args"]["network"]["init_args"]
        assert (network["width"], network["multipliers"]) == (32, [1, 2, 2])
        assert run.config["max_samples"] == 384000 or run.label == "cifar10/overfit"
    assert not any("test_size" in source.options for source in sources)


@pytest.mark.parametrize("scale", SCALES)
def test_a_name_stands_for_one_run(scale):
    runs = [
        run
        for name in shipped_names()
        for source in find_figure(name).sources(Scale.named(scale))
        for run in source.runs
    ]
    assert len({run.name for run in runs}) == len({(run.label, json.dumps(run.config, sort_keys=True)) for run in runs})
    assert Run("a", {"lr": 1}).name != Run("a", {"lr": 2}).name
