"""Several models or steps in one table and one folder."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import fit, randomised, results, small_denoiser, toy_arrays, write_config

import diffprobe
from diffprobe import InputError

OPTIONS = {"sigmas": [0.1, 1], "metrics": "icr"}


def test_a_plain_loop_fills_one_folder():
    denoiser, expected = small_denoiser(), []
    for step in (0, 10, 20):
        randomised(denoiser.network).train()
        expected += diffprobe.sweep(denoiser, toy_arrays(), cache=False, **OPTIONS)["value"].tolist()
        table = diffprobe.sweep(denoiser, toy_arrays(), "out", name="mine", step=step, **OPTIONS)
        assert set(table["step"]) == {step} and denoiser.network.training and denoiser.provenance.name == "small"
    stored = results("out")
    assert set(stored["model"]) == {"mine"} and stored["value"].tolist() == pytest.approx(expected)
    assert len(set(expected)) == 6
    with pytest.raises(InputError, match="holds other results"):
        diffprobe.sweep(denoiser, toy_arrays(), "out", name="mine", step=10, **OPTIONS)
    with pytest.raises(InputError, match="probe_size"):
        diffprobe.sweep(denoiser, toy_arrays(), "out", name="mine", step=30, probe_size=30, **OPTIONS)
    assert results("out").equals(stored)


def test_models_of_one_name_keep_their_own_rows_and_twins():
    models = [small_denoiser(), small_denoiser("vp")]
    table = diffprobe.sweep(models, toy_arrays(), "out", baselines="untrained", **OPTIONS)
    names = ["small", "baseline/untrained", "small (2)", "baseline/untrained small (2)"]
    assert table["model"].unique().tolist() == names
    alone = diffprobe.sweep(models[1], toy_arrays(), baselines="untrained", **OPTIONS)
    assert table.loc[table["model"].isin(names[2:]), "value"].tolist() == alone["value"].tolist()


@pytest.mark.slow
def test_all_checkpoints_give_what_the_run_measured(cli):
    write_config(changes={"checkpoint.keep_every_n_steps": 4, "csnr": None})
    fit(cli)
    cli("sweep", "run", "--all_checkpoints=true", "--sigmas=[0.06,0.6]", "--out=out")
    columns = ["model", "step", "sigma", "value"]
    measured = results("run").query("model == 'diffusion'")[columns].reset_index(drop=True)
    assert set(measured["step"]) == {4, 8, 12}
    pd.testing.assert_frame_equal(results("out")[columns], measured, check_dtype=False)


def test_runs_are_named_by_their_folders_and_never_joined(cli):
    write_config(changes={"probe": None, "csnr": None})
    fit(cli, "--trainer.max_epochs=1", out="a")
    fit(cli, "--trainer.max_epochs=2", "--seed_everything=1", out="b")
    cli("sweep", "a", "b", "--sigmas=0.1", "--out=both")
    assert results("both")["model"].tolist() == ["a", "b"]
    cli("sweep", "a", "--sigmas=0.1", "--out=out")
    assert "of another run" in cli("sweep", "b", "--sigmas=0.1", "--out=out", fails=True)
    cli("sweep", "b", "--sigmas=0.1", "--out=out", "--name=second")
    assert results("out")["model"].tolist() == ["diffusion", "second"]


def test_a_mistake_in_a_later_model_shows_before_any_work(passes):
    with pytest.raises(InputError, match="shape"):
        diffprobe.sweep([small_denoiser(), small_denoiser(shape=(4, 8, 8))], toy_arrays(), "out", **OPTIONS)
    assert sum(passes) < 23 and not Path("out/results.csv").exists()


@pytest.mark.parametrize("options", [{"step": -1}, {"step": 1.5}, {"name": "baseline/mine"}, {"name": ""}])
def test_a_bad_name_or_step_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        diffprobe.sweep(small_denoiser(), toy_arrays(), **options)
