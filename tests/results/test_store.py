import json
from pathlib import Path

import pytest
from helpers import (
    small_denoiser,
    toy_arrays,
)

import diffprobe
from diffprobe import InputError
from diffprobe.results.store import Results


@pytest.mark.parametrize("name", ["NA", "001", 'a,"b"', "$x_{$ <b>é"])
def test_names_stay_text(name, cli):
    denoiser = diffprobe.wrap(small_denoiser().network, (3, 8, 8), "edm", name=name)
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.1, 1])
    assert diffprobe.read_results("out")["model"].tolist() == [name] * 2
    cli("report", "out")
    page = Path("out/report.html").read_text()
    assert "<b>" not in page and "data:image/png" in page and "http" not in page.split("base64")[0]


def test_results_of_a_later_format_are_refused():
    diffprobe.sweep(small_denoiser(), toy_arrays(), "out", sigmas=[0.1])
    Path("out/manifest.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="upgrade"):
        Results.read(Path("out"))
