"""A run's layout and hyper-parameters in TensorBoard."""

from typing import Any

from torch.utils.tensorboard.summary import hparams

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


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= _flat(value, prefix if key == "init_args" else f"{prefix}{key}.")
        elif key == "class_path":
            flat[prefix.rstrip(".")] = value.rpartition(".")[2]
        elif value is not None:
            flat[prefix + key] = str(value) if isinstance(value, list) else value
    return flat


def describe_run(writer: Any, config: dict[str, Any], step: int) -> None:
    if step == 0:
        writer.add_custom_scalars(LAYOUT)
        settings = _flat({key: config[key] for key in ("model", "data", "seed_everything", "max_samples")})
        # `add_hparams` would open a second run, and log a made-up value for each metric.
        for summary in hparams(settings, dict.fromkeys(_COMPARED, 0)):
            writer.file_writer.add_summary(summary)
