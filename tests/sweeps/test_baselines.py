from helpers import small_denoiser, toy_arrays

import diffprobe

GRID = {"sigmas": [0.06, 0.3, 1.0]}


def test_baselines_leave_the_model_alone():
    denoiser = small_denoiser()
    alone = diffprobe.sweep(denoiser, toy_arrays(), cache=False, **GRID)
    table = diffprobe.sweep(denoiser, toy_arrays(), baselines=["pixels", "untrained"], cache=False, **GRID)
    assert table["model"].value_counts().to_dict() == {"small": 3, "baseline/untrained": 3, "baseline/pixels": 1}
    assert table[table["model"] == "small"]["value"].tolist() == alone["value"].tolist()
