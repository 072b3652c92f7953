import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT

from diffprobe.commands.train import TrainingCLI
from diffprobe.configs import shipped_names
from diffprobe.denoisers.loss import denoising_loss
from diffprobe.evaluation.results import as_table, score_columns
from diffprobe.evaluation.summary import over_seeds
from diffprobe.experiments.checks import exceeds, follows, has_shape, no_worse, tracks
from diffprobe.experiments.jobs import Scale
from diffprobe.experiments.plans import PAPER_FIGURES, PLANS
from diffprobe.experiments.runner import fits_of
from diffprobe.metrics.uncertainty import exact, proportion

YES, NO, UNSURE = "reproduced", "not reproduced", "inconclusive"


def curve(accuracies, count=3000, seed=0):
    estimates = [proportion(torch.randperm(count) < share * count) if count else exact(share) for share in accuracies]
    labels = {"metric": "probe_accuracy", "seed": seed}
    return as_table(labels | {"sigma": 1.0 + i} | score_columns(e, e, None) for i, e in enumerate(estimates))


def test_each_check_can_give_each_verdict():
    hill, slope = [0.5, 0.7, 0.5, 0.4, 0.3], [0.7, 0.6, 0.5, 0.4, 0.3]
    assert [has_shape(rows).verdict for rows in (curve(hill), curve(slope), curve(hill, 8))] == [YES, NO, UNSURE]
    others = curve(hill), curve(hill[::-1]), curve(hill, 8)
    assert [follows(rows, curve(hill)).verdict for rows in others] == [YES, NO, UNSURE]
    for check in (exceeds, no_worse):
        found = [check(curve([share], 400), curve([0.5], 400)).verdict for share in (0.7, 0.3, 0.5)]
        assert found == [YES, NO, UNSURE]
    assert [tracks(curve([x], 0), curve([0.4], 100)).verdict for x in (0.4, 0.95, 0.6)] == [YES, NO, UNSURE]


def test_seeds_widen_the_interval_as_students_t():
    mean = over_seeds(pd.concat([curve([value], 0, seed) for seed, value in enumerate((0.5, 0.6, 0.7))])).iloc[0]
    assert mean["value"] == pytest.approx(0.6)
    assert mean["ci_high"] - 0.6 == pytest.approx(4.303 * 0.1 / np.sqrt(3), rel=0.15)


def test_every_target_at_smoke_scale(cli):
    smoke = ["--scale=smoke", "--out=out"]
    assert "to do" in cli("figure", "all", *smoke, "--dry_run") and not Path("out").exists()
    shards = [cli("figure", "fig2", *smoke, f"--shard={index}/2").count("training ") for index in (0, 1)]
    assert shards == [1, 1] and "training " not in cli("figure", "fig7", *smoke)
    cli("figure", *PLANS, *smoke)
    for name in PLANS:
        assert all(Path(f"out/{name}/{name}.{kind}").stat().st_size > 5000 for kind in ("png", "pdf"))
    assert all(set(pd.read_csv(f"out/{name}/verdicts.csv")["verdict"]) & {YES, NO, UNSURE} for name in PAPER_FIGURES)
    assert "to do" not in cli("figure", *PLANS, *smoke, "--dry_run")


def test_the_committed_tables_give_the_committed_verdicts(cli):
    stored = ROOT / "docs/results"
    names = sorted(path.parent.name for path in stored.glob("*/verdicts.csv"))
    assert set(PAPER_FIGURES) <= set(names)
    shutil.copytree(stored, "copy", ignore=shutil.ignore_patterns("verdicts.csv"))
    cli("figure", *names, "--plot_only", "--out=copy")
    for name in names:
        assert Path("copy", name, "verdicts.csv").read_text() == (stored / name / "verdicts.csv").read_text()


def test_paper_scale_runs_build_and_each_network_takes_a_step():
    fits, stepped = fits_of([m for name in PAPER_FIGURES for m in PLANS[name](Scale.named("paper"))]), set()
    for fit in fits:
        Path("run.yaml").write_text(yaml.safe_dump(fit.config))
        cli = TrainingCLI("fit", ["--config=run.yaml", "--trainer.precision=32"])
        network = fit.config["model"]["init_args"]["network"]
        kind = network["class_path"], network.get("init_args", {}).get("width", 128)
        if kind not in stepped:
            stepped.add(kind)
            clean = torch.randn((1, 10) if kind[0] == "MLP" else (1, 3, 32, 32))
            module = cli.model.make_network(clean.shape[1:])
            before = [weight.clone() for weight in module.parameters()]
            denoising_loss(module, cli.model.preconditioning, clean, torch.ones(1), torch.randn_like(clean)).backward()
            torch.optim.SGD(module.parameters(), 0.1).step()
            assert not all(map(torch.equal, before, module.parameters()))
    assert len(stepped) == 5 and len(fits) > 70


@pytest.mark.parametrize("name", [name for name in shipped_names() if name != "hardware/slurm"])
def test_shipped_configs_build(name):
    base = ["--config=cifar10/edm"] if name.startswith(("data/", "hardware/")) else []
    cli = TrainingCLI("fit", [*base, f"--config={name}", "--trainer.precision=32"])
    assert cli.trainer.max_steps > 0 or cli.trainer.max_epochs > 0
