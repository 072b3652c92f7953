import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT, results

from diffprobe.commands.train import TrainingCLI
from diffprobe.configs import merged
from diffprobe.denoisers.loss import NoisyBatch, denoising_loss
from diffprobe.paper import Run, Scale
from diffprobe.paper.catalog import find_figure, paper_names
from diffprobe.paper.catalog import shipped_names as figure_names
from diffprobe.paper.controls import LEARNED, without_controls
from diffprobe.paper.jobs import runs_of
from diffprobe.paper.reproduce import gather
from diffprobe.paper.runner import Runner
from diffprobe.results.store import Results

SMOKE = ["--scale=smoke", "--out=out"]


@pytest.fixture
def train_here(cli):
    """Trains a figure's runs in this process, which saves each the import of Lightning."""

    def run(command):
        cli(*command[3:])
        return 0

    def train(figure, scale):
        runner = Runner(Path("out").absolute())
        for each in runs_of(figure.sources(scale)):
            if not runner.is_finished(each):
                runner._train(each, SimpleNamespace(are_stopped=False, run=run))
        return runner

    return train


@pytest.mark.slow
@pytest.mark.draws
def test_every_target_at_smoke_scale(cli, train_here):
    assert "to do" in cli("figure", "all", *SMOKE, "--dry_run") and not Path("out").exists()
    shards = [cli("figure", "fig2", *SMOKE, f"--shard={index}/2").count("training ") for index in (0, 1)]
    assert shards == [1, 1] and "training " not in cli("figure", "fig7", *SMOKE)
    timing = json.loads(Path("out/times/fig7.json").read_text())
    assert timing["finished"] and timing["jobs_done_before"] == timing["jobs"] > 0
    assert "training " in cli("figure", "overfit", *SMOKE)
    for name in figure_names():
        train_here(find_figure(name), Scale.named("smoke"))
    cli("figure", *figure_names(), *SMOKE)
    for name in figure_names():
        assert all(Path(f"out/{name}/{name}.{kind}").stat().st_size > 5000 for kind in ("png", "pdf"))
    for name in paper_names():  # each makes the claims that it makes at the scale that is committed
        found, committed = (pd.read_csv(root / name / "verdicts.csv") for root in (Path("out"), ROOT / "docs/results"))
        assert set(found["claim"]) == set(committed["claim"])
    for name in ("fig1", "fig2", "fig5", "fig6", "fig7", "fig8", "table1", "ensemble", "overfit"):
        found = pd.read_csv(f"out/{name}/verdicts.csv")  # three steps teach a model nothing
        assert set(found.loc[found["claim"] != LEARNED, "verdict"]) == {"not tested at this scale"}
    assert set(results("out/overfit").query("metric == 'seen_gap'")["step"]) == {1, 2, 3}
    assert sorted(results("out/ensemble")["label_noise"].unique()) == [0, 0.2, 0.4]
    assert set(results("out/ensemble")["dataset"]) == {"digits"}
    assert "to do" not in cli("figure", *figure_names(), *SMOKE, "--dry_run")


@pytest.mark.slow
def test_theorem_1_fails_where_the_reference_says_it_does(cli):
    cli("figure", "fig9", *SMOKE)
    verdicts = pd.read_csv("out/fig9/verdicts.csv").set_index("tested_on")
    assert verdicts.loc["n=50, d=5, K=3, delta=0.1", "verdict"] == "not reproduced"
    rows = results("out/fig9").query("dataset == 'n=50, d=5, K=3, delta=0.1' and sigma == 0.585")
    assert rows["value"].tolist() == [pytest.approx(4573, rel=0.3), pytest.approx(25927, rel=1e-4)]


@pytest.fixture
def quick_runs(train_here):
    def reproduce(name, **changes):
        figure, scale = find_figure(name), replace(Scale.named("smoke"), **changes)
        runner = train_here(figure, scale)
        gather(figure, scale, runner, Path("out", name))
        return figure.draw(without_controls(Results.read(Path("out", name)).table()), Path("out", name))

    return reproduce


@pytest.mark.slow
def test_a_figure_shows_exactly_the_widths_and_levels_of_its_scale(quick_runs):
    picture = quick_runs("fig2", widths=[4, 6, 8], subset_sizes=[64], sigmas=[0.06, 0.5], samples=2)
    assert picture.axes[0].get_legend_handles_labels()[1] == ["UNet-4", "UNet-6", "UNet-8"]
    quick_runs("fig2", widths=[6], subset_sizes=[64], sigmas=[0.5, 1.0], samples=2)  # in the same folder
    table = without_controls(results("out/fig2"))
    assert (set(table["model"]), set(table["sigma"].dropna())) == ({"UNet-6"}, {0.5, 1.0})
    assert len(list(Path("out/runs/digits").iterdir())) == 3


@pytest.mark.slow
def test_a_run_that_is_trained_anew_is_swept_anew(quick_runs):
    scale = {"widths": [4], "subset_sizes": [64], "sigmas": [0.06, 0.5], "samples": 2}
    quick_runs("fig2", **scale)
    (sweep_folder,) = (path for path in Path("out/sweeps/digits").iterdir() if "control" not in path.name)
    truth = results("out/fig2")["value"].tolist()
    Results(Results.read(sweep_folder).table().assign(value=-1.0).to_dict("records")).save(sweep_folder)
    quick_runs("fig2", **scale)
    assert set(without_controls(results("out/fig2"))["value"]) == {-1.0}
    shutil.rmtree("out/runs")
    quick_runs("fig2", **scale)
    assert results("out/fig2")["value"].tolist() == truth


@pytest.mark.slow
def test_a_bank_holds_only_the_daes_that_the_scale_lists(quick_runs):
    for timesteps in ([1, 100], [100, 400]):
        quick_runs("fig5", run_per_level=True, dae_timesteps=timesteps)
        assert sorted(set(results("out/fig5").query("model == 'dae'")["timestep"])) == timesteps


def test_a_run_that_an_earlier_release_named_is_not_trained_again():
    run = Scale.named("smoke").image_run("edm", "cifar10/edm", "cifar10")
    Path("out/configs/digits").mkdir(parents=True)
    Path("out/configs/digits/edm.yaml").write_text(
        yaml.safe_dump(merged(run.config, {"trainer.default_root_dir": "x"}))
    )
    other = Run(run.label, merged(run.config, {"max_samples": 96}))
    assert [Runner(Path("out")).folder(each).name for each in (run, other)] == ["edm", other.name.split("/")[1]]


def test_two_models_cannot_share_their_rows(cli):
    Path("twins.py").write_text(
        "from diffprobe.paper import Source\n"
        "from diffprobe.theory import Mixture\n"
        "def sources(scale):\n"
        "    options = dict(data='molrg', metrics='csnr', sigmas=1.0)\n"
        "    return [Source('a', Mixture(delta=d), options, model_name='same') for d in (0.1, 0.2)]\n"
        "draw = None\n"
    )
    assert "give each a model_name" in cli("figure", "twins.py", *SMOKE, fails=True)


def test_a_figure_follows_an_edit_of_its_own_metric(cli):
    source = (
        "from diffprobe.metrics import CellMetric, Score, mean_of\n"
        "from diffprobe.paper import Source\n"
        "from diffprobe.results.plots import curves\n"
        "from diffprobe.theory import Mixture\n"
        "class Size(CellMetric):\n"
        "    name = 'size'\n"
        "    def score(self, context, train, test):\n"
        "        return Score(mean_of(FACTOR * test.norm(dim=1)))\n"
        "def sources(scale):\n"
        "    return [Source('a', Mixture(), dict(data='molrg', metrics=Size(), sigmas=1.0))]\n"
        "def draw(table, folder):\n"
        "    return curves(table)\n"
    )
    values = []
    for factor in ("1", "20"):
        Path("own.py").write_text(source.replace("FACTOR", factor))
        cli("figure", "own.py", *SMOKE)
        values.append(results("out/own")["value"].item())
    assert values[1] == pytest.approx(20 * values[0]) and values[0] > 0


@pytest.mark.slow
@pytest.mark.draws
def test_the_committed_tables_give_the_committed_verdicts(cli):
    stored = ROOT / "docs/results"
    names = sorted(path.parent.name for path in stored.glob("*/verdicts.csv"))
    assert set(paper_names()) <= set(names)
    shutil.copytree(stored, "copy", ignore=shutil.ignore_patterns("verdicts.csv"))
    cli("figure", *names, "--plot_only", "--out=copy")
    for name in names:
        assert Path("copy", name, "verdicts.csv").read_text() == (stored / name / "verdicts.csv").read_text()


@pytest.mark.slow
def test_paper_scale_runs_build_and_each_network_takes_a_step():
    runs, stepped = (
        runs_of([s for name in paper_names() for s in find_figure(name).sources(Scale.named("paper"))]),
        set(),
    )
    for run in runs:
        Path("run.yaml").write_text(yaml.safe_dump(run.config))
        cli = TrainingCLI("fit", ["--config=run.yaml", "--trainer.precision=32"])
        network = run.config["model"]["init_args"]["network"]
        kind = network["class_path"], network.get("init_args", {}).get("width", 128)
        if kind not in stepped:
            stepped.add(kind)
            clean = torch.randn((1, 10) if kind[0] == "MLP" else (1, 3, 32, 32))
            module = cli.model.start.network(tuple(clean.shape[1:]), None, 0)
            before = [weight.clone() for weight in module.parameters()]
            batch = NoisyBatch(clean, None, torch.ones(1), torch.randn_like(clean))
            denoising_loss(module, cli.model.preconditioning, batch).backward()
            torch.optim.SGD(module.parameters(), 0.1).step()
            assert not all(map(torch.equal, before, module.parameters()))
    assert len(stepped) == 5 and len(runs) > 70
