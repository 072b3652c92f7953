"""What `diffprobe predict` writes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from diffprobe.files import atomic
from diffprobe.runtime.ranks import Ranks


class PredictionWriter(Callback):
    """Joins all ranks' predictions, in the order of the data, into predictions.npz."""

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.parts: list[dict[str, Tensor]] = []

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *args: Any, **kwargs: Any
    ) -> None:
        if outputs:
            self.parts.append({name: value.cpu() for name, value in outputs.items()})

    def on_predict_end(self, trainer: Trainer, pl_module: Any) -> None:
        parts = [part for parts_of_rank in Ranks.of(trainer).gather(self.parts) for part in parts_of_rank]
        if not trainer.is_global_zero:
            return
        order = torch.cat([part["ids"] for part in parts]).argsort()
        arrays: dict[str, Any] = {name: torch.cat([part[name] for part in parts])[order].numpy() for name in parts[0]}
        path = Path(trainer.default_root_dir, "predictions.npz")
        with atomic(path) as file:
            np.savez(file, sigmas=pl_module.prediction_sigmas, **arrays)
        print(f"Wrote {path}")
