"""Real processes: several ranks over gloo, and runs that are killed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from diffusers_parts import stable_diffusion_pipeline
from helpers import (
    ROOT,
    finish,
    free_port,
    results,
    same_weights,
    save_picture,
    start,
    toy_arrays,
    toy_scenes,
    write_config,
)
from warm import start_warm

import diffprobe

pytestmark = pytest.mark.slow
FIT = ["fit", "--config=config.yaml"]


OWN_CODE = """
from diffprobe.metrics import CellMetric, Score, mean_of

def corner(maps):
    return maps[:, :, 0, 0]

class Norm(CellMetric):
    name = "norm"
    reads = ("test",)

    def score(self, context, test):
        return Score(mean_of(test.norm(dim=1)))
"""
KILLABLE = {"trainer.callbacks": [{"class_path": "killer.Killer"}], "checkpoint.every_n_steps": 3}


@pytest.fixture(autouse=True)
def killer_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"))
    monkeypatch.delenv("MASTER_PORT", raising=False)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("ranks", [1, 2])
def test_killed_runs_end_as_an_uninterrupted_one(ranks):
    write_config(changes=KILLABLE | {"trainer.devices": ranks})
    finish(start(*FIT, "--trainer.default_root_dir=whole"))
    if ranks == 2:
        assert not set(Path("draws0.txt").read_text().split()) & set(Path("draws1.txt").read_text().split())
    for name in ("SIGKILL", "SIGTERM"):  # one run meets all three moments in turn
        for moment, rank in (("epoch", 0), ("evaluation", ranks - 1), ("save", 0)):
            process = start_warm(*FIT, f"--trainer.default_root_dir={name}", KILL=f"{name}:{moment}:{rank}")
            output = process.communicate(timeout=400)[0]
            assert process.returncode, output
            if name == "SIGTERM":
                assert process.returncode == 128 + signal.SIGTERM and "saved" in output, output
            elif rank == 0:
                assert process.returncode == -signal.SIGKILL, output
        finish(start_warm(*FIT, f"--trainer.default_root_dir={name}"))
        assert same_weights("whole", name)
        pd.testing.assert_frame_equal(results("whole"), results(name), check_exact=True)
        assert not list(Path(name).rglob("*.partial"))


def test_two_ranks_fine_tune_a_latent_model_as_one_does(cli):
    stable_diffusion_pipeline().save_pretrained("origin")
    tuning = {"model.init_args.init_from": "origin", "data.init_args.flip": True, "trainer.max_epochs": 1}
    write_config(changes=tuning | {"trainer.precision": 32, "probe.precision": 32})
    finish(start_warm(*FIT, "--config=hardware/ddp", "--trainer.devices=2", "--trainer.default_root_dir=two"))
    cli("sweep", "origin", "--data=toy.npz", "--sigmas=[0.06,0.6]", "--metrics=csnr", "--precision=32", "--out=before")
    cli("sweep", "two", "--sigmas=[0.06,0.6]", "--metrics=csnr", "--precision=32", "--out=after")
    during = results("two").query("metric == 'csnr'")["value"].tolist()
    assert during == pytest.approx([*results("before")["value"], *results("after")["value"]], rel=1e-4)


def test_two_ranks_measure_what_one_does(cli):
    np.savez("toy.npz", **toy_arrays(train=11, test=5))  # fewer than a batch
    np.savez("scenes.npz", **toy_scenes(train=9, test=21))
    dae = {"model.class_path": "PerNoiseDAE", "model.init_args.sigmas": [0.06, 0.6]}
    write_config(changes=dae | {"trainer.default_root_dir": "dae"}, name="dae.yaml")
    pictures = {"samples": {"samples": 3}, "feature_maps": {"images": 1}}
    write_config(changes={"generalization": {"samples": 3}, "quality": {"samples": 5, "encoder": "pixels"}} | pictures)
    for config in ("config.yaml", "dae.yaml"):
        finish(start_warm("fit", "--config", config, "--config=hardware/ddp", "--trainer.devices=2"))
    for run in ("run", "dae"):
        cli("sweep", run, "--sigmas=[0.06,0.6]", "--metrics=[probe_accuracy,csnr]", f"--out={run}-swept")
        during = results(run).query("step == 3 and split != 'generated'")
        assert during["value"].tolist() == results(f"{run}-swept")["value"].tolist()

    metrics = "--metrics=[probe_accuracy,ensemble_accuracy,posterior_accuracy,csnr,swd,icr,generalization_score]"
    sweep = ["sweep", "run", metrics, "--inputs=[clean,noisy]", "--sigmas=[0.1,1]", "--samples=7", "--batch_size=4"]
    Path("own.py").write_text(OWN_CODE)
    sweep += ["--metrics+=own.Norm", "--readouts=[mean,own.corner]", "--baselines=[pixels,untrained]"]
    sample = ["sample", "run", "--samples=5", "--batch_size=2"]
    finish(start_warm(*sweep, "--devices=2", "--out=two", "--cache=false"))
    finish(start_warm(*sample, "--devices=2", "--out=two"))
    cli(*sweep, "--out=one")
    cli(*sample, "--out=one")
    pd.testing.assert_frame_equal(results("one"), results("two"))
    assert np.array_equal(np.load("one/samples.npz")["samples"], np.load("two/samples.npz")["samples"])

    dense = [
        "sweep",
        "run",
        "--data=scenes.npz",
        "--metrics=[segmentation_miou,cknna,frechet_distance]",
        "--sigmas=0.1",
    ]
    dense += ["--encoder=pixels", "--samples=5", "--batch_size=4", "--layers=dec.4x4_in*"]
    finish(start_warm(*dense, "--devices=2", "--out=dense-two", "--cache=false"))
    cli(*dense, "--out=dense-one")
    pd.testing.assert_frame_equal(results("dense-one"), results("dense-two"))
    assert Path("dense-one/segmentation.png").read_bytes() == Path("dense-two/segmentation.png").read_bytes()
    assert Path("run/feature_maps.png").exists()

    search = ["search", "run", "--data=larger.npz", "--sigmas=[0.1,1]", "--layers=enc.*", "--batch_size=64"]
    np.savez("larger.npz", **toy_arrays(600, 30))
    finish(start_warm(*search, "--devices=2", "--out=found-two", "--cache=false"))
    cli(*search, "--out=found-one")
    for name in ("race.csv", "probe.safetensors"):
        assert Path("found-one", name).read_bytes() == Path("found-two", name).read_bytes()

    test = [
        "test",
        "--config=config.yaml",
        "--data.batch_size=4",
        "--trainer.precision=32",
    ]  # one rank's last batch is empty
    losses = [
        text.split("test_loss")[1].split()[1] for text in (cli(*test), finish(start_warm(*test, "--trainer.devices=2")))
    ]
    assert float(losses[0]) == pytest.approx(float(losses[1]), rel=1e-5)


def test_two_nodes_under_torchrun_train_as_accumulation_does(cli):
    write_config()
    rendezvous = ["--nnodes=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    nodes = [
        start(
            *FIT, "--config=hardware/ddp", launcher=["-m", "torch.distributed.run", *rendezvous, f"--node_rank={node}"]
        )
        for node in (0, 1)
    ]
    for node in nodes:
        finish(node)
    cli(*FIT, "--trainer.accumulate_grad_batches=2", "--trainer.default_root_dir=alone")
    pd.testing.assert_frame_equal(results("run"), results("alone"), rtol=1e-3)


SLURM_JOB = {"SLURM_JOB_NAME": "job", "SLURM_NODEID": "0", "SLURM_NODELIST": "127.0.0.1", "SLURM_NNODES": "1"}


def test_slurm_tasks_share_a_run():
    write_config()
    job = SLURM_JOB | {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
    job |= {"MASTER_PORT": str(free_port())}
    arguments = [*FIT, "--config=hardware/slurm", "--trainer.devices=2"]
    outputs = [start(*arguments, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"]
    assert ["2 processes" in finish(task) for task in outputs] == [True, False]
    assert '"processes": 2' in Path("run/manifest.json").read_text()


def test_a_slurm_job_of_one_task_starts_a_process_for_each_device():
    write_config()
    job = SLURM_JOB | {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    finish(start(*FIT, "--config=hardware/slurm", "--trainer.devices=2", **job))
    finish(start("sweep", "run", "--sigmas=0.1", "--devices=2", "--out=swept", **job))
    assert all('"processes": 2' in Path(folder, "manifest.json").read_text() for folder in ("run", "swept"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
def test_a_figure_that_is_stopped_stops_its_runs_and_they_save():
    figure = start("figure", "demo", "--out=out", "--jobs=2")
    deadline = time.monotonic() + 120
    while len(list(Path("out").rglob("config.yaml"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.2)
    figure.terminate()
    finish(figure, 128 + signal.SIGTERM)  # it returns only once the runs have closed their output too
    steps = [diffprobe.load(path).provenance.step for path in Path("out").rglob("last.ckpt")]
    assert len(steps) == 2 and max(steps) < 9400 and not list(Path("out").rglob("finished.json"))
    timing = json.loads(Path("out/times/demo.json").read_text())
    assert timing["seconds"] > 0 and not timing["finished"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the locale decide how file names are read")
def test_accented_names_in_an_ascii_locale():
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for number in range(30):
        save_picture(f"données/{('été', 'hiver')[number % 2]}/{number}.png", number % 2)
    data = {"data.class_path": "ImageFolder", "data.init_args.path": "données"}
    write_config(changes=data | {"model.init_args.name": "modèle", "trainer.default_root_dir": None, "csnr": None})
    assert "hiver, été" in finish(start(*FIT, **ascii_locale))
    finish(start("sweep", "runs/modèle", "--sigmas=0.1", "--out=résultats", **ascii_locale))
    finish(start("report", "résultats", **ascii_locale))
    code = "import diffprobe; diffprobe.sweep(*__import__('sys').argv[1:], sigmas=[0.1, 1], export=True)"
    subprocess.run(
        [sys.executable, "-c", code, "runs/modèle", "données", "résultats"], env=os.environ | ascii_locale, check=True
    )
    assert results("résultats")[["model", "dataset"]].to_numpy().tolist() == [["modèle", "données"]] * 2
    assert np.load(next(Path("résultats/features").iterdir()))["classes"].tolist() == ["hiver", "été"]
