"""Representation curves during training."""

from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule, Trainer
from matplotlib.image import imread

from diffprobe.callbacks.checkpointing import ends_training
from diffprobe.callbacks.evaluation import results_folder, writers
from diffprobe.callbacks.recording import Recorded
from diffprobe.evaluation.export import export_features
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.setting import Setting
from diffprobe.evaluation.summary import best_layer, best_row, curve_of, series
from diffprobe.figures.style import save
from diffprobe.figures.sweep import sweep_figures
from diffprobe.metrics.curves import SHAPES


def scalars(table: pd.DataFrame) -> tuple[dict[str, float], dict[str, float]]:
    """What can be monitored, none of it from the test split; and the test values, for TensorBoard alone."""
    monitored, shown = {}, {}
    for rows in series(table):
        name, kind = rows.iloc[0][["metric", "input"]]
        name += "_noisy" * (kind == "noisy" and name != "icr")
        if rows["sigma"].isna().all():
            monitored[name] = rows["value"].iloc[0]
            continue
        several = rows["layer"].nunique() > 1
        for row in rows.itertuples():
            shown[f"{name}/{f'{row.layer}/' * several}sigma={row.sigma:.4g}"] = row.value
        best, rows = best_row(rows), best_layer(rows)
        curve = curve_of(rows, held_out=best is not None)
        low, peak, high = rows["sigma"].iloc[[curve.first, curve.peak, curve.last]]
        summary = {"peak_sigma": peak, "peak_from": low, "peak_to": high}
        summary |= {shape: float(curve.shape == shape) for shape in SHAPES}
        summary["best"] = rows["value"].iloc[curve.peak] if best is None else best["validation"]
        (shown if best is None else monitored).update({f"{name}/{key}": value for key, value in summary.items()})
    return monitored, shown


def publish(trainer: Trainer, table: pd.DataFrame) -> None:
    """Hands new rows to Lightning's monitors and to the loggers."""
    monitored, shown = scalars(table)
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in monitored.items()})
    for logger in trainer.loggers:
        logger.log_metrics(monitored | shown, step=trainer.global_step)


class Curves(Recorded):
    """Callbacks that differ only in their metrics share one forward pass."""

    def evaluate(self, trainer: Trainer, setting: Setting) -> None:
        metrics = [
            metric
            for peer in self.peers(trainer)
            if isinstance(peer, Curves) and peer._key() == self._key()
            for metric in peer.options.metrics
        ]
        setting.options = replace(setting.options, metrics=metrics)
        table, comparison = self.record(trainer, setting)
        if not len(table):
            return
        publish(trainer, table)
        folder = results_folder(trainer)
        if setting.options.export and (not self.training or ends_training(trainer)):
            export_features(comparison.main, folder / "features")
        if trainer.is_global_zero:
            everything = self._shared_results(trainer).table()
            present = everything[everything["step"].fillna(trainer.global_step) == trainer.global_step]
            for name, figure in sweep_figures(present).items():
                save(figure, folder / name, ["png"])
                for writer in writers(trainer):
                    writer.add_image(name, imread(folder / f"{name}.png"), trainer.global_step, dataformats="HWC")

    def _key(self) -> tuple[object, ...]:
        return self.every_n_epochs, self.every_n_steps, self.data, replace(self.options, metrics=["csnr"])


class LinearProbe(Curves):
    """Probe accuracy over noise levels, or any other metrics of the sweep.

    Args:
        every_n_epochs: How often. The end of training is always evaluated.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to probe on. By default the DataModule's.
    """

    def __init__(
        self, every_n_epochs: int = 1, every_n_steps: int | None = None, data: Any = None, **options: Any
    ) -> None:
        super().__init__(every_n_epochs, every_n_steps, data, SweepOptions(**options))


class CSNR(Curves):
    """The CSNR of the posterior over noise levels. What is not given here is as in the LinearProbe, if any.

    Args:
        every_n_epochs: How often.
        every_n_steps: How often in optimiser steps, in place of epochs.
        data: A name, folder or .npz to measure on.
        sigmas: Noise levels.
        timesteps: Noise levels as timesteps.
        test_size: Test samples.
    """

    def __init__(
        self,
        every_n_epochs: int | None = None,
        every_n_steps: int | None = None,
        data: Any = None,
        sigmas: list[float] | None = None,
        timesteps: list[int] | None = None,
        test_size: int | None = None,
    ) -> None:
        self.follows = every_n_epochs is None and every_n_steps is None
        self.given: dict[str, Any] = {"metrics": ["csnr"]} | ({} if test_size is None else {"test_size": test_size})
        if sigmas is not None or timesteps is not None:
            self.given |= {"sigmas": sigmas, "timesteps": timesteps}
        super().__init__(
            1 if every_n_epochs is None else every_n_epochs, every_n_steps, data, SweepOptions(**self.given)
        )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        for probe in [peer for peer in self.peers(trainer) if isinstance(peer, LinearProbe)][:1]:
            self.options, self.data = (
                replace(probe.options, **self.given),
                probe.data if self.data is None else self.data,
            )
            if self.follows:
                self.every_n_epochs, self.every_n_steps = probe.every_n_epochs, probe.every_n_steps
