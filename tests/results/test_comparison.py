import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import diffprobe
from diffprobe import InputError
from diffprobe.metrics import CSNR, ProbeAccuracy, Score, proportion
from diffprobe.results.store import Results
from diffprobe.results.table import metric_columns, score_columns

DIFFICULTY = torch.linspace(0, 1, 600)


def save_run(folder, accuracy, seed=0, steps=(10,), name="diffusion", config=True, columns=None, **settings):
    """A run whose test accuracy peaks at sigma 0.1. Its validation prefers that level too."""
    rows = []
    for step in steps:
        for sigma, loss in ((0.01, 0.1), (0.1, 0.0), (1.0, 0.2)):
            estimate = proportion((accuracy - loss) * step / max(steps) > DIFFICULTY)
            place = {"model": name, "dataset": "toy", "seed": seed, "step": step, "sigma": sigma, "input": "clean"}
            score = score_columns(Score(estimate, estimate, chosen_on="validation"))
            rows.append(place | {"layer": "mid", "probe_size": 100} | metric_columns(ProbeAccuracy()) | score)
            rows.append(place | metric_columns(CSNR()) | score_columns(Score(estimate)))
    Results(row | (columns or {}) for row in rows).save(Path(folder))
    Path(folder, "manifest.json").write_text(json.dumps({"format_version": 3}))
    if config:
        model = {"class_path": "diffprobe.lightning_modules.Diffusion", "init_args": {"lr": 0.001} | settings}
        trainer = {"default_root_dir": str(folder), "devices": seed + 1}
        stored = {"model": model, "seed_everything": seed, "trainer": trainer, "probe": {"every_n_epochs": seed + 1}}
        Path(folder, "config.yaml").write_text(yaml.safe_dump(stored))


def save_study():
    for seed, shift in enumerate((0, 0.005, -0.005)):
        save_run(f"study/a{seed}", 0.6 + shift, seed, steps=(5, 10))
        save_run(f"study/b{seed}", 0.75 + shift, seed, lr=0.002)
        save_run(f"study/c{seed}", 0.61 + 4 * shift, seed, lr=0.002, noise={"class_path": "a.LogUniform"})
    for seed in range(3):  # a release that has the option writes it for every run
        for variant in "ab":
            path = Path(f"study/{variant}{seed}/config.yaml")
            path.write_text(path.read_text().replace("init_args:", "init_args:\n    noise: null"))


def test_runs_that_differ_only_in_their_seed_are_one_variant():
    save_study()
    table = diffprobe.compare("study")
    assert table["variant"].tolist() == ["noise=none, lr=0.001", "noise=none, lr=0.002", "noise=LogUniform, lr=0.002"]
    assert table["verdict"].tolist() == ["reference", "better", "no clear difference"]
    np.testing.assert_allclose(table["mean"], [0.6, 0.75, 0.61], atol=0.002)
    np.testing.assert_allclose(table["std"], [0.005, 0.005, 0.02], atol=0.001)
    assert table["difference_low"][1] < 0.15 < table["difference_high"][1] and table.attrs["notes"] == []
    assert table[["seeds", "sigma", "step"]].drop_duplicates().to_numpy().tolist() == [[3, 0.1, 10]]
    for reference in ("study/b2", "noise=none, lr=0.002"):
        assert diffprobe.compare("study", reference=reference)["verdict"].tolist() == ["reference", "worse", "worse"]
    with pytest.raises(InputError, match="is not one variant"):
        diffprobe.compare("study", reference="study")


def test_one_seed_says_so_and_a_repeated_seed_counts_once():
    save_run("a", 0.6)
    save_run("b", 0.7, lr=0.002)
    save_run("b-again", 0.71, lr=0.002)
    table = diffprobe.compare("a", "b", "b-again", "b")
    assert table["verdict"].tolist() == ["reference", "better, for one seed"] and table["seeds"].tolist() == [1, 1]
    assert table.attrs["notes"] == ["b-again is left out where b has the same settings and seed."]


def test_other_protocols_and_unfinished_runs_are_named():
    save_run("a", 0.6)
    save_run("a1", 0.6, seed=1, steps=(4,))
    save_run("b", 0.9, lr=0.002, columns={"probe_size": 5000})
    table = diffprobe.compare(".")
    assert table[["protocol", "verdict"]].to_numpy().tolist() == [
        ["probe_size=100", "reference"],
        ["probe_size=5000", "not compared"],
    ]
    notes = " ".join(table.attrs["notes"])
    assert "end at different steps, from 4 to 10" in notes and "has no probe_accuracy (probe_size=5000)" in notes


def test_models_without_a_config_are_variants_by_their_names():
    for seed in range(2):
        save_run(f"mine{seed}", 0.6, seed, name="mine", config=False)
        save_run(f"theirs{seed}", 0.5, seed, name="theirs", config=False)
    table = diffprobe.compare(".")
    assert table[["variant", "seeds"]].to_numpy().tolist() == [["mine", 2], ["theirs", 2]]


def test_names_count_only_where_nothing_else_differs():
    for seed in range(2):
        save_run(f"seeds/{seed}", 0.6, seed, name=f"run {seed}")
        save_run(f"code/{seed}", 0.6, name=f"edit {seed}")
    assert diffprobe.compare("seeds")["seeds"].tolist() == [2]
    assert diffprobe.compare("code")["variant"].tolist() == ["edit 0", "edit 1"]


@pytest.mark.draws
def test_each_format_keeps_names_as_text(cli):
    name = "=a|b_$\\{x} <i>*50%*"
    save_run("runs/a", 0.6, name=name, config=False)
    save_run("runs/b", 0.7, name="plain_one", config=False)
    markdown = cli("compare", "runs", "--out=out")
    assert r"=a\|b\_\$\\{x} \<i\>\*50%\*" in markdown and "| plain_one " in markdown and "| +0.100 [" in markdown
    assert Path("out/comparison.md").read_text("utf-8") == markdown and Path("out/comparison.png").exists()
    latex = cli("compare", "runs", "--format=latex")
    assert r"=a\textbar{}b\_\$\textbackslash{}\{x\} \textless{}i\textgreater{}*50\%* & 1 & 0.600" in latex
    assert "probe_accuracy,,'=a|b" in cli("compare", "runs", "--format=csv")


def test_the_report_opens_with_the_comparison(cli):
    save_run("runs/a", 0.6, name="<b>", config=False)
    cli("report", "runs")
    assert "Comparison" not in Path("runs/report.html").read_text("utf-8")
    save_run("runs/b", 0.7, config=False)
    cli("report", "runs")
    page = Path("runs/report.html").read_text("utf-8")
    assert page.index("better, for one seed") < page.index("shared axes") < page.index('id="s0"') and "<b>" not in page


def test_plot_keeps_runs_of_one_name_apart():
    save_run("runs/a", 0.6, steps=(2, 4))
    save_run("runs/b", 0.7, steps=(3, 6, 9))
    table = diffprobe.read_results("runs")
    figures = diffprobe.plot(table[table["metric"] == "probe_accuracy"])
    assert figures["curves"].axes[0].get_legend_handles_labels()[1] == ["diffusion (a)", "diffusion (b)"]
    assert [ax.lines[0].get_xdata().tolist() for ax in figures["history"].axes] == [[2, 4], [3, 6, 9]]
    by_step = figures["steps_sigma_probe_accuracy_clean"].axes[0].images[0].get_array()
    np.testing.assert_allclose(by_step, [[0.25, 0.5], [0.3, 0.6], [0.2, 0.4]], atol=0.002)
    with pytest.raises(InputError, match="lacks the columns"):
        diffprobe.plot(pd.DataFrame({"value": [1]}))
