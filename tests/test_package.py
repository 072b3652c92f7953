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
