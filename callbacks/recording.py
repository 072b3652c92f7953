"""Where the rows of the evaluating callbacks go."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping

from diffprobe.callbacks.evaluation import Periodic, ranks_of, results_folder
from diffprobe.errors import InputError
from diffprobe.evaluation.baselines import Comparison
from diffprobe.evaluation.results import Results, Row, as_table, read_manifest, write_manifest
from diffprobe.evaluation.setting import Setting


class Recorded(Periodic):
    """A callback whose sweep goes into the run's results.csv."""

    results: Results | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self.results = None

    def peers(self, trainer: Trainer) -> list["Recorded"]:
        return [callback for callback in trainer.callbacks if isinstance(callback, Recorded)]  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        results, name = self._shared_results(trainer), self.model_name
        checked = any(getattr(callback, "checks_config", False) for callback in trainer.callbacks)  # type: ignore[attr-defined]
        # Later rows come from steps that the checkpoint does not hold, which are about to be trained again.
        if results.drop_after(name, trainer.global_step) and trainer.global_step == 0 and not checked:
            raise InputError(f"{results.folder} holds results of an earlier {name}; choose another default_root_dir")
        for stopper in self._stoppers(trainer):  # they would look each epoch, evaluated or not
            stopper._should_skip_check = lambda trainer: True  # type: ignore[method-assign]

    def _stoppers(self, trainer: Trainer) -> list[EarlyStopping]:
        watching = trainer.early_stopping_callbacks
        return [s for s in watching if s.monitor.partition("/")[0].removesuffix("_noisy") in self.options.metrics]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        before = self.evaluated_step
        super().on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
        for stopper in self._stoppers(trainer) if self.evaluated_step != before else ():
            stopper._run_early_stopping_check(trainer)

    def _shared_results(self, trainer: Trainer) -> Results:
        first = self.peers(trainer)[0]
        if first.results is None:
            first.results = ranks_of(trainer).once(lambda: Results(results_folder(trainer)))
            if trainer.state.fn != "fit":
                first.results.rows.clear()
        return first.results

    def record(self, trainer: Trainer, setting: Setting) -> tuple[pd.DataFrame, Comparison]:
        """Runs the sweep unless the table has all of it, and returns the model's new rows."""
        results, comparison = self._shared_results(trainer), Comparison(setting)
        main = comparison.main
        if all(results.has(main.labels(cell)) for cell in main.cells):
            return as_table([]), comparison
        rows: list[Row] = [
            row for level in comparison.run(results.has, trainer.progress_bar_callback is not None) for row in level
        ]
        results.add(rows)
        setting.ranks.once(lambda: self._save(trainer, setting, results))
        return as_table(row for row in rows if row["model"] == setting.denoiser.provenance.name), comparison

    def _save(self, trainer: Trainer, setting: Setting, results: Results) -> None:
        folder = results_folder(trainer)
        counts = {f"{role}_samples": len(setting.splits[role]) for role in ("train", "test")}
        precision = "bf16" if setting.extractor.bf16 else "32"
        entry = asdict(setting.options) | counts | {"seed": setting.seed, "precision": precision}
        callbacks = read_manifest(folder).get("callbacks", {}) | {type(self).__name__: entry}
        content = {"callbacks": callbacks, "training_precision": trainer.precision}
        write_manifest(folder, content, setting.ranks.device, setting.ranks.world)
        results.save()
