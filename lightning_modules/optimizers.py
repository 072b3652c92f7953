"""The optimiser of a run, and its settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from diffprobe.errors import require_choice, require_positive
from diffprobe.lightning_modules.muon import Matrices, Muon


@dataclass(frozen=True)
class OptimizerChoice:
    """The fields are options of a `DenoisingModule`."""

    name: str
    lr: float
    weight_decay: float | None

    def __post_init__(self) -> None:
        require_choice("optimizer", self.name, ("adam", "adamw", "muon"))
        require_positive(lr=self.lr, weight_decay=self.weight_decay or None)

    def settings(self, trainer: Trainer) -> dict[str, Any]:
        """Adam's arguments."""
        usual_decay = 0.01 if self.name == "adamw" else 0.0
        is_fused = self._can_fuse(trainer)
        return {
            "lr": self.lr,
            "weight_decay": usual_decay if self.weight_decay is None else self.weight_decay,
            "decoupled_weight_decay": self.name != "adam",
            "fused": is_fused,
            "foreach": not is_fused,
        }

    def _can_fuse(self, trainer: Trainer) -> bool:
        """Lightning leaves float16's loss scale to a fused optimiser, so it clips none under any mixed precision."""
        if self.name == "muon" and trainer.precision == "16-mixed":
            return False
        return not (trainer.gradient_clip_val and "mixed" in trainer.precision)

    def build(self, weights: Sequence[Tensor], matrices: Matrices, trainer: Trainer) -> torch.optim.Optimizer:
        if self.name == "muon":
            return Muon(weights, matrices, **self.settings(trainer))
        return torch.optim.Adam(weights, **self.settings(trainer))
