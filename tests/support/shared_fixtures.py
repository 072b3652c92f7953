"""The fixtures and settings that conftest.py gives every test."""

import os
import sys
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from lightning.fabric.utilities.warnings import PossibleUserWarning
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from diffprobe import cli as command_line
from diffprobe.denoisers import NetworkDenoiser
from diffprobe.denoisers.preconditioning import named_preconditioning
from diffprobe.runtime import conventions
from diffprobe.runtime.inference import InferenceModel

torch.set_num_threads(1)  # the number of threads changes torch's rounding

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    monkeypatch.setenv("DIFFPROBE_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    if not (request.node.get_closest_marker("gpu") or request.config.getoption("on_gpu")):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    torch.manual_seed(0)
    yield
    for path in tmp_path.glob("*.py"):  # another test's module may have the same name
        sys.modules.pop(path.stem, None)


@pytest.fixture(autouse=True)
def quick_plots(request, monkeypatch):
    """Nearly every run and sweep saves plots. They are always built, but arranged and drawn only where that matters."""
    looks_at_pictures = request.path.name in ("test_plots.py", "test_figures.py", "test_feature_maps.py")
    compares_with_a_process = request.path.name == "test_processes.py"
    if looks_at_pictures or compares_with_a_process:
        return
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr(Figure, "draw", lambda figure, renderer: None)


@pytest.fixture(autouse=True)
def quick_convention_check(request, monkeypatch):
    """A random network denoises under no preconditioning, so each sweep of one would try them all."""
    if not request.node.get_closest_marker("all_conventions"):
        monkeypatch.setattr(conventions, "_alternatives", lambda own: {"x0": named_preconditioning("x0")})


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process and returns its output, or its one line of error."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["diffprobe", *map(str, arguments)])
        if not fails:
            command_line.main()
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as stop:
            command_line.main()
        lines = capsys.readouterr().err.strip().splitlines()
        assert stop.value.code and lines[-1].startswith("diffprobe: error: ") and len(lines[-1]) < 600
        return lines[-1]

    return run


@pytest.fixture
def passes(monkeypatch):
    """The number of samples in each forward pass of a network, leaving out the check of its convention."""
    sizes = []
    denoise, denoise_as = NetworkDenoiser.denoise, InferenceModel.denoise_as

    def counted(self, x, *rest):
        sizes.append(len(x))
        return denoise(self, x, *rest)

    def uncounted(*arguments):
        before = len(sizes)
        try:
            return denoise_as(*arguments)
        finally:
            del sizes[before:]

    monkeypatch.setattr(NetworkDenoiser, "denoise", counted)
    monkeypatch.setattr(InferenceModel, "denoise_as", uncounted)
    return sizes


def _folder(variable, needed):
    folder = Path(os.environ.get(variable, "missing"))
    if not (folder / needed).exists():
        pytest.skip(f"${variable} does not hold {needed}")
    return folder


@pytest.fixture
def real_data():
    return lambda needed: _folder("DIFFPROBE_DATA", needed)


@pytest.fixture
def reference():
    return _folder("DIFFPROBE_REFERENCE", "molrg_csnr.csv")


@pytest.fixture
def hub_model():
    """The name of a hub model, if it has been downloaded before."""

    def cached(name, file):
        from huggingface_hub import try_to_load_from_cache

        if not isinstance(try_to_load_from_cache(name, file), str):
            pytest.skip(f"{name} is not in the Hugging Face cache")
        return name

    return cached
