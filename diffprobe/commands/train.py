"""diffprobe fit, validate, test and predict: LightningCLI with safe defaults."""

import logging
import warnings
from pathlib import Path
from typing import Any, ClassVar

import torch
import yaml
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger

from diffprobe import callbacks, datamodules
from diffprobe.callbacks.evaluation import results_folder
from diffprobe.callbacks.predictions import PredictionWriter
from diffprobe.commands.parsing import PARSER_MODE, Parser, expanded, import_from_working_folder, torchrun_layout
from diffprobe.commands.run_folder import RunFolder, resumes
from diffprobe.configs import read_config
from diffprobe.datamodules import DataModule
from diffprobe.denoisers.checkpoint import LAST, read_checkpoint
from diffprobe.denoisers.network import tolerates_bf16
from diffprobe.errors import InputError, require_positive
from diffprobe.evaluation.inference import has_fast_bf16
from diffprobe.evaluation.results import Results
from diffprobe.evaluation.summary import as_text, latest
from diffprobe.lightning_modules import DenoisingModule
from diffprobe.networks import NETWORKS

EVALUATORS = {
    "probe": callbacks.LinearProbe,
    "csnr": callbacks.CSNR,
    "generalization": callbacks.GeneralizationScore,
    "samples": callbacks.SampleGrid,
}
# Advice that does not apply: the batches resume mid-epoch, and the EMA copy is meant to be frozen.
_UNFOUNDED = (
    "You're resuming from a checkpoint that ended",
    r"Found \d+ module\(s\) in eval mode",
    "The number of training batches",
    "LightningCLI's args parameter",
    "Total length of `list` across ranks is zero",
    "Using `DistributedSampler` with the dataloaders",
    "It is recommended to use `self.log",
    "The ``compute`` method of metric",
    r"`isinstance\(treespec, LeafSpec\)`",
)


class TrainingParser(Parser, LightningArgumentParser):
    classes: ClassVar[dict[str, list[str]]] = {
        "model": ["Diffusion", "PerNoiseDAE"],
        "network": list(NETWORKS),
        "data": [name for name in datamodules.__all__ if name != "DataModule"],
    }


class TrainingCLI(LightningCLI):
    """Builds the model, the data and the Trainer for one command; `execute` runs it."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        self.command = command
        devices, nodes = torchrun_layout()
        super().__init__(
            DenoisingModule,
            DataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            seed_everything_default=0,
            trainer_defaults={
                "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
                "devices": devices,
                "num_nodes": nodes,
                "enable_model_summary": False,
                "use_distributed_sampler": False,
            },
            parser_class=TrainingParser,
            parser_kwargs={"prog": f"diffprobe {command}", "parser_mode": PARSER_MODE},
            args=expanded(arguments),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--max_samples", type=int | None, help="The budget in samples seen.")
        parser.add_argument("--ckpt_path", type=str | None, help="By default the run folder's last checkpoint.")
        parser.add_class_arguments(callbacks.SafeCheckpoint, "checkpoint")
        for key, kind in EVALUATORS.items():
            parser.add_argument(f"--{key}", type=kind | None, help=f"The {kind.__name__} callback; null for none.")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init.trainer
        self.folder = Path(given.default_root_dir or Path("runs", self.model.name)).expanduser()
        self.resuming = False
        settings: dict[str, Any] = dict(given) | self._budget()
        settings.update(default_root_dir=self.folder, precision=given.precision or self._precision())
        settings.update(callbacks=self._callbacks(), enable_progress_bar=True)  # the bar also logs the loss
        if given.logger in (None, True):
            settings["logger"] = TensorBoardLogger(self.folder, name="", version="", default_hp_metric=False)
        if given.benchmark is None and not given.deterministic:
            settings["benchmark"] = True
        return Trainer(**settings)

    def _callbacks(self) -> list[Callback]:
        config, given = self.config_init, self.config_init.trainer
        chosen: list[Callback] = [callbacks.TrainingProgress(given.enable_progress_bar is not False)]
        if self.command == "predict":
            chosen.append(PredictionWriter())
        if not given.fast_dev_run:
            if self.command == "fit":
                plain = yaml.safe_load(self.parser.dump(self.config, skip_none=False, format="yaml"))
                self.resuming = resumes(self.folder, plain)
                chosen.append(RunFolder(plain))
            chosen += [config[key] for key in EVALUATORS if config.get(key)]
            if given.enable_checkpointing is not False:
                chosen.append(config.checkpoint)
        return chosen + ([given.callbacks] if isinstance(given.callbacks, Callback) else given.callbacks or [])

    def _budget(self) -> dict[str, int]:
        """Of several budgets, the first one reached ends the run."""
        trainer, samples = self.config.trainer, self.config.max_samples
        require_positive(max_samples=samples, max_steps=None if trainer.max_steps == -1 else trainer.max_steps)
        require_positive(max_epochs=None if trainer.max_epochs == -1 else trainer.max_epochs)
        if samples:
            steps = -(-samples // self.datamodule.batch_size)
            return {"max_steps": steps if trainer.max_steps == -1 else min(steps, trainer.max_steps)}
        unlimited = trainer.max_epochs is None and trainer.max_steps == -1 and not trainer.max_time
        if self.command == "fit" and unlimited and not trainer.fast_dev_run:
            raise InputError("the run has no budget; set max_samples, trainer.max_epochs or trainer.max_steps")
        return {}

    def _precision(self) -> str:
        cuda = self.config.trainer.accelerator != "cpu" and torch.cuda.is_available()
        if not has_fast_bf16(torch.device("cuda" if cuda else "cpu")):
            return "32-true"
        network = self.model.make_network(self.datamodule.splits.seen.shape)
        return "bf16-mixed" if tolerates_bf16(network, self.model.preconditioning) else "32-true"

    def _fit(self, asked: str | None) -> None:
        """From the folder's own checkpoint if it has one, else from the one asked for."""
        last = self.folder / LAST
        if self.resuming:
            began_from = read_config(str(self.folder / "config.yaml")).get("ckpt_path")
            if asked and asked != began_from and Path(asked).resolve() != last.resolve():
                raise InputError(f"{self.folder} has its own checkpoint; start from {asked} in a new folder")
            if self.trainer.early_stopping_callbacks and callbacks.SafeCheckpoint.ended_early(read_checkpoint(last)):
                return
        torch.set_flush_denormal(True)  # Adam's moments for dead units decay into numbers that a CPU is slow on
        try:
            self.trainer.fit(self.model, datamodule=self.datamodule, ckpt_path=last if self.resuming else asked)
        finally:
            torch.set_flush_denormal(False)

    def execute(self) -> None:
        trainer = self.trainer
        asked = self.config.ckpt_path if self.config.ckpt_path != "last" else None
        if self.command == "fit":
            self._fit(asked)
        else:
            checkpoint = Path(asked or self.folder / LAST)
            if not checkpoint.is_file():
                raise InputError(f"there is no checkpoint at {checkpoint}; run fit first, or give --ckpt_path")
            getattr(trainer, self.command)(self.model, datamodule=self.datamodule, ckpt_path=checkpoint)
        if trainer.is_global_zero and self.command != "predict":
            folder = results_folder(trainer)
            table = Results(folder).table()
            print(f"{as_text(latest(table))}\n" if len(table) else "", end=f"Results are in {folder}\n")


def main(name: str, arguments: list[str]) -> None:
    import_from_working_folder()
    for logger in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(logger).setLevel(logging.WARNING)
    for message in _UNFOUNDED:
        warnings.filterwarnings("ignore", message)
    try:
        cli = TrainingCLI(name, arguments)
    except (ValueError, TypeError, MisconfigurationException) as error:  # the Trainer's own checks of its options
        raise InputError(str(error)) from error
    try:
        cli.execute()
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
