"""What a sweep measures, and how."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from diffprobe.encoders import Encoder, Readout
from diffprobe.encoders.readouts import as_readout
from diffprobe.errors import InputError, require_choice, require_count, require_share
from diffprobe.metrics import Metric
from diffprobe.metrics.catalog import DEFAULT_METRIC, as_metric, distinct
from diffprobe.metrics.reference_network import DEFAULT_ENCODER, encoder_name

LISTS = ("sigmas", "timesteps", "layers", "readouts", "inputs", "metrics", "baselines")
# A folder of results can grow along these. The other options would change the numbers already in it.
_EXTENSIBLE = (
    *(*LISTS, "condition", "batch_size", "export", "check_convention"),
    *("probe_pixels", "encoder", "real_samples"),
)


@dataclass(eq=False)
class Options:
    """What the options of a sweep and of a picture share."""

    @classmethod
    def taken_from(cls, values: Any) -> Self:
        """From the entries of a mapping that are options; it may hold others."""
        return cls(**{option.name: values[option.name] for option in fields(cls)})


@dataclass(kw_only=True, eq=False)
class SweepOptions(Options):
    """What to measure.

    Args:
        sigmas: Noise levels. By default those of the paper's ten that the model accepts.
        timesteps: Noise levels as a discrete model's timesteps, counted from 0.
        layers: Layer names, patterns such as `blocks.*`, `bottleneck` or `all`.
        readouts: Any of mean, max, cls and none, or module.function for one of your own.
        inputs: `clean`, `noisy` or both.
        metrics: Any of probe_accuracy, knn_accuracy, ensemble_accuracy, posterior_accuracy, csnr, swd, cka,
            icr, seen_gap, segmentation_miou, cknna, generalization_score, frechet_distance and kernel_distance, or
            module.Class for one of your own.
        baselines: Any of pixels, untrained and, on MoLRG, theory, or other models.
        condition: For a conditional model: one class for all samples, or `labels` for each sample's own. By
            default the null one.
        probe_size: Labelled training samples. By default all.
        test_size: Test samples. By default all.
        shots: Labelled training samples of each class, in place of probe_size.
        label_noise: The share of training labels that is replaced by a wrong one.
        seed: Keys noise, folds and samples. By default the model's training seed, else 0.
        precision: auto, 32 or bf16, for the network alone. auto takes bf16 where the hardware has it.
        batch_size: Samples in a forward pass. By default chosen from their size and the device.
        reference_sigma: The level that swd and cka compare with. By default the valid level nearest 0.06.
        ensemble_width: How many neighbouring levels an ensemble averages.
        icr_size: Training images for ICR.
        icr_views: Views of each of them. More are drawn if the images are few for a layer's width.
        samples: Generated samples for the generalization score and the two distances.
        descriptor: What tells a copy: pixels, timm/NAME, or the path of SSCD's TorchScript file.
        encoder: What cknna and the two distances compare with: a pretrained encoder, inception or pixels.
        real_samples: The most training images for the two distances. By default as many as `samples`.
        probe_pixels: The labelled pixels that a segmentation probe learns from.
        export: Also save each level's and layer's features, with labels and file names.
        check_convention: Stop if the model denoises clearly better under another preconditioning.
    """

    sigmas: list[float] | None = None
    timesteps: list[int] | None = None
    layers: list[str] = field(default_factory=lambda: ["bottleneck"])
    readouts: list[Any] = field(default_factory=lambda: ["mean"])
    inputs: list[str] = field(default_factory=lambda: ["clean"])
    metrics: list[Any] = field(default_factory=lambda: [DEFAULT_METRIC])
    baselines: list[Any] = field(default_factory=list)
    condition: Any = None
    probe_size: int | None = None
    test_size: int | None = None
    shots: int | None = None
    label_noise: float = 0.0
    seed: int | None = None
    precision: str | int = "auto"
    batch_size: int | None = None
    reference_sigma: float | None = None
    ensemble_width: int = 3
    icr_size: int = 1000
    icr_views: int = 2
    samples: int = 1000
    descriptor: str = "pixels"
    encoder: Any = DEFAULT_ENCODER
    real_samples: int | None = None
    probe_pixels: int = 40000
    export: bool = False
    check_convention: bool = True

    def __post_init__(self) -> None:
        for name in LISTS:
            if getattr(self, name) is not None:
                setattr(self, name, as_list(getattr(self, name)))
        for name in ("layers", "readouts", "inputs"):
            if not getattr(self, name):
                raise InputError(f"the list of {name} is empty")
        if not self.metrics and not self.export:
            raise InputError("the list of metrics is empty")
        for kind in self.inputs:
            require_choice("input", kind, ("clean", "noisy"))
        require_count(probe_size=self.probe_size, test_size=self.test_size, shots=self.shots)
        require_count(batch_size=self.batch_size, icr_size=self.icr_size)
        require_share(label_noise=self.label_noise)
        if self.shots and self.probe_size:
            raise InputError("give shots or probe_size, not both")

    def values(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(SweepOptions)}

    def changed(self, **changes: Any) -> "SweepOptions":
        return SweepOptions(**self.values() | changes)

    def metric_objects(self) -> list[Metric]:
        return distinct([as_metric(given, self.values()) for given in self.metrics])

    def readout_objects(self) -> list[Readout]:
        by_name: dict[str, Readout] = {}
        for readout in map(as_readout, self.readouts):
            if by_name.setdefault(readout.name, readout) != readout:
                raise InputError(f"two different readouts have the name {readout.name!r}; rename one")
        return list(by_name.values())

    def protocol(self) -> dict[str, Any]:
        """The options that all rows of a sweep's folder share."""
        return {name: value for name, value in self.values().items() if name not in _EXTENSIBLE}

    def described(self) -> dict[str, Any]:
        """As plain values, for a manifest."""
        return self.values() | {
            "metrics": [metric.name for metric in self.metric_objects()],
            "readouts": [readout.name for readout in self.readout_objects()],
            "encoder": encoder_name(self.encoder),
            "baselines": [given.provenance.name if isinstance(given, Encoder) else given for given in self.baselines],
        }


def as_list(value: Any) -> list[Any]:
    """One item stands for a list of it. Repeats are dropped."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    items: list[Any] = []
    for item in value:
        if not any(item is other or (isinstance(item, str) and item == other) for other in items):
            items.append(item)
    return items
