from helpers import small_denoiser, toy_arrays

import diffprobe


def test_an_ensemble_of_one_is_the_probe_and_a_wider_one_averages_noise_away():
    options = {
        "sigmas": [0.5, 0.51, 0.52, 0.53, 0.54],
        "inputs": ["noisy"],
        "metrics": ["probe_accuracy", "ensemble_accuracy"],
    }
    denoiser, arrays = small_denoiser(), toy_arrays(300, 300)
    one, five = (
        diffprobe.sweep(denoiser, arrays, ensemble_width=w, **options).groupby("metric")["value"].mean() for w in (1, 5)
    )
    assert one["ensemble_accuracy"] == one["probe_accuracy"] < five["ensemble_accuracy"] - 0.05
