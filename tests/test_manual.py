import re
import shlex
import sys
from pathlib import Path

import diffusers
import numpy as np
import pytest
from diffusers_parts import unet
from helpers import ROOT, toy_arrays
from PIL import Image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """The blocks marked `sh example`, `python example` or `yaml file=NAME`, in order."""
    return re.findall(r"```(\w+) (example|file=\S+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.draws
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_manuals_examples_run(page, cli):
    arrays = toy_arrays(90, 30, side=16)
    np.savez("shapes.npz", **arrays)
    for index, (image, label) in enumerate(zip(arrays["train_images"], arrays["train_labels"], strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{index}.png")
    # A folder is taken before a hub model of its name.
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler()).save_pretrained("google/ddpm-cifar10-32")
    sys.path.append(str(Path.cwd()))
    namespace = {"__name__": "example"}
    for language, mark, text in examples(page):
        if mark != "example":
            Path(mark.removeprefix("file=")).write_text(text, "utf-8")
        elif language == "python":
            exec(text, namespace)
        else:
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "diffprobe" and cli(*arguments)
    assert list(Path().rglob("results.csv"))


def test_each_extension_takes_under_25_lines():
    lengths = [text.count("\n") for language, _, text in examples(ROOT / "docs/extending.md") if language == "python"]
    assert len(lengths) == 4 and max(lengths) < 25


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
