"""What a sweep measures, and how."""

from dataclasses import asdict, dataclass, field
from typing import Any

from diffprobe.errors import InputError, require_choice, require_positive, require_share

LISTS = ("sigmas", "timesteps", "layers", "inputs", "metrics", "baselines")
# A folder of results can grow along these. The other options would change the numbers already in it.
_EXTENSIBLE = (*LISTS, "batch_size", "export")


@dataclass
class SweepOptions:
    """What to measure.

    Args:
        sigmas: Noise levels. By default those of the paper's ten that the model accepts.
        timesteps: Noise levels as a discrete model's timesteps, counted from 0.
        layers: Layer names, `bottleneck` or `all`.
        inputs: `clean`, `noisy` or both.
        metrics: Any of probe_accuracy, knn_accuracy, ensemble_accuracy, posterior_accuracy, csnr, swd, cka,
            icr and generalization_score.
        baselines: Any of pixels, untrained and, on MoLRG, theory.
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
        icr_views: Views of each of them.
        samples: Generated samples for the generalization score.
        descriptor: What tells a copy: pixels, timm/NAME, or the path of SSCD's TorchScript file.
        export: Also save each level's and layer's features, with labels and file names.
    """

    sigmas: list[float] | None = None
    timesteps: list[int] | None = None
    layers: list[str] = field(default_factory=lambda: ["bottleneck"])
    inputs: list[str] = field(default_factory=lambda: ["clean"])
    metrics: list[str] = field(default_factory=lambda: ["probe_accuracy"])
    baselines: list[str] = field(default_factory=list)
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
    export: bool = False

    def __post_init__(self) -> None:
        for name in LISTS:
            value = getattr(self, name)
            if value is not None:
                value = value.tolist() if hasattr(value, "tolist") else value
                setattr(self, name, list(dict.fromkeys([value] if isinstance(value, str | int | float) else value)))
        for name in ("layers", "inputs") if self.export else ("layers", "inputs", "metrics"):
            if not getattr(self, name):
                raise InputError(f"the list of {name} is empty")
        for kind in self.inputs:
            require_choice("input", kind, ("clean", "noisy"))
        for baseline in self.baselines:
            require_choice("baseline", baseline, ("pixels", "untrained", "theory"))
        counts = ("probe_size", "test_size", "shots", "batch_size", "ensemble_width", "icr_size", "samples")
        require_positive(**{name: getattr(self, name) for name in counts})
        require_share(label_noise=self.label_noise)
        if self.icr_views < 2:
            raise InputError(f"ICR needs two or more views, not {self.icr_views}")
        if self.shots and self.probe_size:
            raise InputError("give shots or probe_size, not both")

    def protocol(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in _EXTENSIBLE}
