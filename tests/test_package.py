import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    finish,
    start,
)

FOLDERS = ("callbacks", "configs", "datamodules", "lightning_modules")


@pytest.mark.slow
def test_the_wheel_is_whole_and_works_beside_a_users_callbacks_module():
    Path("source").mkdir()
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    for name in ("diffprobe", *FOLDERS):  # as in a clone that has no symlinks
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__", *FOLDERS))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir=dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        wheel.extractall("site")
    for folder, _, names in os.walk(ROOT / "diffprobe", followlinks=True):
        for name in (name for name in names if name.endswith((".py", ".yaml"))):
            assert Path("site", Path(folder).relative_to(ROOT), name).exists()

    Path("work").mkdir()
    for name in FOLDERS:
        Path(f"work/{name}.py").write_text("raise SystemExit('the wrong module')")
    installed = {"cwd": "work", "PYTHONPATH": str(Path("site").absolute())}
    finish(start("fit", "--config=molrg/diffusion", "--trainer.max_steps=5", "--data.test_size=20", **installed))
    assert "probe_accuracy" in finish(start("sweep", "runs/molrg/diffusion", "--sigmas=[0.1]", **installed))
    assert "fig9.png" in finish(start("figure", "fig9", **installed))
    where = [sys.executable, "-c", "import diffprobe.configs as c; print(c.__file__)"]
    assert str(Path("site/diffprobe")) in subprocess.check_output(
        where, cwd="work", env=os.environ | installed, text=True
    )


@pytest.mark.slow
def test_the_sdist_runs_its_tests():
    ignored = shutil.ignore_patterns(".*", "__pycache__", "runs", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, "source", symlinks=True, ignore=ignored)
    build = [sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir=dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(next(Path("dist").iterdir()), "unpacked")
    (folder,) = Path("unpacked").iterdir()
    # These need the helpers, the fixtures, the manual and its stored results.
    chosen = [
        "tests/results/test_format_1.py",
        "tests/test_manual.py::test_links_lead_somewhere",
        "tests/paper/test_reproduction_page.py",
    ]
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *chosen], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "test_format_1" not in done.stdout.partition("summary info")[2], done.stdout
    for path in [*(ROOT / "tests").rglob("*.py"), *(ROOT / "docs/results").rglob("*.*")]:
        assert (folder / path.relative_to(ROOT)).exists()


@pytest.mark.slow
def test_the_tests_are_collected_without_what_windows_lacks():
    """Libraries choose their own code by the platform, so they are imported before it is taken away."""
    code = (
        "import os, signal, sys, pytest, lightning, torchvision, transformers, diffusers, ot, filelock\n"
        "del os.uname, os.fork, os.wait4, os.getuid, os.killpg, signal.SIGKILL, signal.SIGHUP, signal.SIGUSR1\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'pwd', 'grp']))\n"
        "sys.exit(pytest.main(['--collect-only', '-q', '-p', 'no:cacheprovider']))"
    )
    not_utf8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | not_utf8, capture_output=True)
    assert done.returncode == 0, done.stdout
