import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, small_denoiser, toy_arrays
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.callbacks import LinearProbe, SampleGrid
from diffprobe.datamodules import MoLRG
from diffprobe.lightning_modules import Diffusion
from diffprobe.sweeps.options import SweepOptions

FUNCTIONS = [name for name in diffprobe.__all__ if name.islower()]


def test_completion_shows_the_api_before_anything_is_imported():
    code = "import sys, diffprobe; print(*dir(diffprobe)); assert 'torch' not in sys.modules"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"load", "sweep", "wrap", "read_results", "InputError", "Metric", "callbacks"} <= set(names)
    assert all(getattr(diffprobe, name) for name in names)


@pytest.mark.slow
def test_a_sweep_imports_neither_lightning_nor_torchmetrics():
    np.savez("toy.npz", **toy_arrays())
    code = (
        "import sys, torch, diffprobe\n"
        "diffprobe.sweep(diffprobe.wrap_encoder(torch.nn.Sequential(torch.nn.Flatten()), (3, 8, 8)), 'toy.npz')\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pandas" in imported and not {"lightning", "torchmetrics", "scipy.stats"} & set(imported)


def test_sweep_names_every_option_with_the_default_of_the_command():
    parameters = inspect.signature(diffprobe.sweep).parameters
    keywords = {name: each.default for name, each in parameters.items() if each.kind == each.KEYWORD_ONLY}
    for of_the_models in ("name", "step", "all_checkpoints"):
        del keywords[of_the_models]
    assert (
        SweepOptions(**keywords).values() == SweepOptions().values()
        and keywords.keys() == SweepOptions().values().keys()
    )
    assert keywords.keys() < inspect.signature(LinearProbe).parameters.keys()
    assert not [each for each in parameters.values() if each.kind == each.VAR_KEYWORD]


@pytest.mark.parametrize("function", [*(getattr(diffprobe, name) for name in FUNCTIONS), diffprobe.Encoder.features])
def test_every_argument_is_documented(function):
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert re.search(rf"^ +{name}: ", function.__doc__, re.MULTILINE), name


def test_the_reference_page_lists_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    names = [*diffprobe.__all__, *diffprobe.metrics.__all__, *diffprobe.callbacks.__all__, *SweepOptions().values()]
    assert [name for name in names if not re.search(rf"`(\w+\.)*{name}\b", page)] == []


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: diffprobe.sweep("missing", "digits", probe_sise=10), "probe_size"),
        (lambda: diffprobe.sweep("missing", "digits", sigma=0.1), "sigmas"),
        (lambda: diffprobe.load("missing", netwrok=None), "network"),
        (lambda: diffprobe.wrap(nn.Identity(), (3,), "edm", layer=[]), "layers"),
        (lambda: LinearProbe(shot=5), "shots"),
        (lambda: SampleGrid(step=5), "steps"),
        (lambda: Diffusion(preconditoning="vp"), "preconditioning"),
        (lambda: MoLRG(batchsize=5), "batch_size"),
    ],
)
def test_a_misspelt_option_gets_the_right_one(call, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        call()


@pytest.mark.parametrize("options", [{"probe_size": 1e3}, {"shots": "5"}, {"inputs": "noise"}, {"layers": []}])
def test_a_bad_value_is_an_input_error(options):
    with pytest.raises(InputError, match=next(iter(options)).rstrip("s")):
        diffprobe.sweep(small_denoiser(), toy_arrays(), **options)
