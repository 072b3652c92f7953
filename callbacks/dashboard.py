"""A run's layout and hyper-parameters in TensorBoard."""

from typing import Any

from torch.utils.tensorboard.summary import hparams

from diffprobe.configs import flattened

LAYOUT = {
    "Curves over training, a line for each noise level": {
        "Probe accuracy": ["Multiline", ["^probe_accuracy/.*sigma="]],
        "CSNR": ["Multiline", ["^csnr/sigma="]],
    },
    "The peak": {
        "Best validation accuracy": ["Multiline", ["^probe_accuracy/best$"]],
        "Peak sigma": ["Margin", ["probe_accuracy/peak_sigma", "probe_accuracy/peak_from", "probe_accuracy/peak_to"]],
    },
    "Training": {
        "Loss": ["Multiline", ["^train_loss$"]],
        "Generalization score": ["Multiline", ["^generalization_score$"]],
        "Fréchet distance": ["Multiline", ["^frechet_distance$"]],
    },
}
_COMPARED = ("train_loss", "probe_accuracy/best", "probe_accuracy/peak_sigma", "generalization_score")


def describe_run(writer: Any, config: dict[str, Any], step: int) -> None:
    if step == 0:
        writer.add_custom_scalars(LAYOUT)
        flat = flattened({key: config[key] for key in ("model", "data", "seed_everything", "max_samples")})
        settings = {key: value for key, value in flat.items() if value is not None}
        # `add_hparams` would open a second run, and log a made-up value for each metric.
        for summary in hparams(settings, dict.fromkeys(_COMPARED, 0)):
            writer.file_writer.add_summary(summary)
