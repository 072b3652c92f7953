"""The built wheel, and the examples in the manual."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, finish, start, toy_arrays
from PIL import Image

FOLDERS = ("callbacks", "configs", "datamodules", "lightning_modules")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    assert "site/diffprobe" in subprocess.check_output(where, cwd="work", env=os.environ | installed, text=True)


def examples(page):
    """The blocks marked `sh example`, `python example` or `yaml file=NAME`, in order."""
    return re.findall(r"```(\w+) (example|file=\S+)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_manuals_examples_run(page, cli):
    arrays = toy_arrays(90, 30, side=16)
    np.savez("shapes.npz", **arrays)
    for index, (image, label) in enumerate(zip(arrays["train_images"], arrays["train_labels"], strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{index}.png")
    sys.path.append(str(Path.cwd()))
    namespace = {"__name__": "example"}
    for language, mark, text in examples(page):
        if mark != "example":
            Path(mark.removeprefix("file=")).write_text(text)
        elif language == "python":
            exec(text, namespace)
        else:
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "diffprobe" and cli(*arguments)
    assert list(Path().rglob("results.csv"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
