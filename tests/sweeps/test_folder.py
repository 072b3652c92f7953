from pathlib import Path

import pandas as pd
import pytest
from helpers import results, small_denoiser, toy_arrays

import diffprobe
from diffprobe import InputError
from diffprobe.files import exclusive
from diffprobe.metrics import ProbeAccuracy

GRID = {"sigmas": [0.06, 0.3, 1.0]}


def test_a_folder_resumes_grows_and_refuses_another_protocol(passes):
    denoiser, arrays = small_denoiser(), toy_arrays()
    diffprobe.sweep(denoiser, arrays, "out", sigmas=[0.06], cache=False)
    grown = diffprobe.sweep(denoiser, arrays, "out", cache=False, **GRID)
    assert sum(passes) == 3 * 84 and len(results("out")) == 3
    pd.testing.assert_frame_equal(grown, diffprobe.sweep(denoiser, arrays, **GRID), check_dtype=False)
    before = Path("out/results.csv").read_bytes()
    with pytest.raises(InputError, match="probe_size was 61, is now 30"):
        diffprobe.sweep(denoiser, arrays, "out", probe_size=30)
    with pytest.raises(InputError, match="weights was"):
        diffprobe.sweep(small_denoiser(), arrays, "out")
    with exclusive(Path("out")), pytest.raises(InputError, match="another process"):
        diffprobe.sweep(denoiser, arrays, "out")
    assert Path("out/results.csv").read_bytes() == before


def test_ensembles_over_different_grids_stay_apart_and_are_not_refitted(monkeypatch):
    denoiser, options = small_denoiser(), {"metrics": "ensemble_accuracy", "inputs": "noisy"}
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.3, 1.0], **options)
    wider = diffprobe.sweep(denoiser, toy_arrays(), "out", **GRID, **options)
    assert results("out")["grid"].value_counts().to_dict() == {"0.06 0.3 1": 3, "0.3 1": 2}
    monkeypatch.setattr(ProbeAccuracy, "fit", None)
    pd.testing.assert_frame_equal(diffprobe.sweep(denoiser, toy_arrays(), "out", **GRID, **options), wider)
