"""diffprobe fit, validate, test and predict: LightningCLI with safe defaults."""

import logging
import math
import warnings
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

import torch
import yaml
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar, Timer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger

from diffprobe import callbacks, datamodules
from diffprobe.callbacks.predictions import PredictionWriter
from diffprobe.callbacks.progress import TrainingLoss
from diffprobe.callbacks.trainer_state import results_folder
from diffprobe.commands.launching import (
    announce,
    require_all_started,
    torchrun_processes,
    with_cluster_environment,
)
from diffprobe.commands.parsing import PARSER_MODE, Parser, expanded
from diffprobe.commands.run_folder import RunFolder
from diffprobe.datamodules import DataModule
from diffprobe.denoisers.checkpoint import LAST, read_checkpoint
from diffprobe.errors import InputError, require_positive
from diffprobe.lightning_modules import DenoisingModule
from diffprobe.lightning_modules.starts import DEFAULT_PRECONDITIONING
from diffprobe.networks import NETWORKS
from diffprobe.results.store import Results
from diffprobe.results.table import latest
from diffprobe.results.text import as_text
from diffprobe.runtime.devices import default_device, has_fast_bf16
from diffprobe.runtime.ranks import Ranks
from diffprobe.user_code import allow_imports_from_working_folder

REQUESTS = {
    "probe": callbacks.LinearProbe,
    "csnr": callbacks.CSNR,
    "generalization": callbacks.GeneralizationScore,
    "quality": callbacks.SampleQuality,
    "samples": callbacks.SampleGrid,
    "feature_maps": callbacks.FeatureMaps,
}
# How Lightning refuses an option that is wrong, or that needs another package.
_REFUSALS = (MisconfigurationException, ModuleNotFoundError)
# Advice that does not apply: the batches resume mid-epoch, and the EMA copy is meant to be frozen.
_UNFOUNDED_WARNINGS = (
    "You're resuming from a checkpoint that ended",
    r"Found \d+ module\(s\) in eval mode",
    "The number of training batches",
    "The `srun` command is available",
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
        "noise": ["LogNormal", "LogUniform", "UniformFlowTime"],
        "data": [name for name in datamodules.__all__ if name != "DataModule"],
    }


class TrainingCLI(LightningCLI):
    """Builds the model, the data and the Trainer for one command; `execute` runs it."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        self.command = command
        processes = torchrun_processes()
        super().__init__(
            DenoisingModule,
            DataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            seed_everything_default=0,
            trainer_defaults={
                "devices": processes.per_node,
                "num_nodes": processes.nodes,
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
        for key, kind in REQUESTS.items():
            parser.add_argument(f"--{key}", type=kind | None, help=f"The {kind.__name__} callback; null for none.")

    def before_instantiate_classes(self) -> None:
        """A new model's config states its preconditioning, as those of earlier runs do."""
        model = self.config.model.get("init_args", {})
        if "preconditioning" in model and not model["preconditioning"] and not model.get("init_from"):
            model["preconditioning"] = DEFAULT_PRECONDITIONING

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init.trainer
        self.folder = Path(given.default_root_dir or Path("runs", self.model.name)).expanduser()
        self.run_folder = RunFolder(self.folder, self._as_plain_values(self.config), self._with_defaults)
        self.is_resuming = self.command == "fit" and not given.fast_dev_run and self.run_folder.holds_this_run()
        self._tell_model_of_checkpoint()
        if given.barebones:
            raise InputError("trainer.barebones would turn off the checkpoints and the results; fit needs them")
        settings: dict[str, Any] = dict(given) | self._budget()
        settings["default_root_dir"] = self.folder
        if given.accelerator == "auto":  # Lightning would take Apple's MPS, or leave an NVIDIA card idle
            settings["accelerator"] = default_device().type
        settings["plugins"] = with_cluster_environment(given.plugins)
        settings["precision"] = given.precision or self._precision()
        settings["callbacks"] = self._callbacks()
        settings["enable_progress_bar"] = True  # the bar also logs the loss, and hides itself if it is not wanted
        if given.logger in (None, True):
            settings["logger"] = TensorBoardLogger(self.folder, name="", version="", default_hp_metric=False)
        if given.benchmark is None and not given.deterministic:
            settings["benchmark"] = True
        trainer = Trainer(**settings)
        require_all_started(trainer.num_devices, trainer.num_nodes)
        return trainer

    def _tell_model_of_checkpoint(self) -> None:
        asked = self._asked_checkpoint()
        checkpoint = self.folder / LAST if self.is_resuming or asked is None else Path(asked)
        if checkpoint.is_file() and (self.is_resuming or asked or self.command != "fit"):
            self.model.continue_in(checkpoint)

    def _asked_checkpoint(self) -> str | None:
        return None if self.config.ckpt_path == "last" else self.config.ckpt_path

    def _as_plain_values(self, config: Any) -> dict[str, Any]:
        """The parser has validated the config already."""
        return yaml.safe_load(self.parser.dump(config, skip_unset=False, skip_validation=True, format="yaml"))

    def _with_defaults(self, stored: dict[str, Any]) -> dict[str, Any]:
        return self._as_plain_values(self.parser.parse_object(stored))

    def _callbacks(self) -> list[Callback]:
        config = self.config_init
        given = config.trainer
        own = [given.callbacks] if isinstance(given.callbacks, Callback) else given.callbacks or []
        chosen: list[Callback] = [callbacks.TrainingProgress(shown=given.enable_progress_bar is not False)]
        if any(isinstance(callback, ProgressBar) for callback in own):
            chosen = [TrainingLoss()]
        if self.command == "predict":
            chosen.append(PredictionWriter())
        if not given.fast_dev_run:
            if self.command == "fit":
                chosen.append(self.run_folder)
            requests = [config[key] for key in REQUESTS if config.get(key)]
            chosen.append(callbacks.Evaluator(requests))
            if given.enable_checkpointing is not False:
                chosen.append(config.checkpoint)
        return chosen + own

    def _budget(self) -> dict[str, int]:
        """Of several budgets, the first one reached ends the run. To Lightning, -1 means no limit."""
        trainer = self.config.trainer
        max_samples = self.config.max_samples
        max_steps = None if trainer.max_steps == -1 else trainer.max_steps
        max_epochs = None if trainer.max_epochs == -1 else trainer.max_epochs
        seconds = Timer(trainer.max_time).time_remaining()
        require_positive(max_samples=max_samples, max_steps=max_steps, max_epochs=max_epochs, max_time=seconds)
        if max_samples:
            steps = math.ceil(max_samples / self.datamodule.batch_size)
            return {"max_steps": min(steps, max_steps or steps)}
        is_unlimited = trainer.max_epochs is None and max_steps is None and not trainer.max_time
        if self.command == "fit" and is_unlimited and not trainer.fast_dev_run:
            raise InputError("the run has no budget; set max_samples, trainer.max_epochs or trainer.max_steps")
        return {}

    def _precision(self) -> str:
        device = torch.device("cpu") if self.config.trainer.accelerator == "cpu" else default_device()
        if not has_fast_bf16(device):
            return "32-true"
        return "bf16-mixed" if self.model.tolerates_bf16(self.datamodule.splits.seen.shape) else "32-true"

    def execute(self) -> None:
        asked = self._asked_checkpoint()
        announce(Ranks.of(self.trainer), self.trainer.precision)
        if self.trainer.is_global_zero:
            self._print_data()
        if self.command != "fit":
            self._evaluate(Path(asked or self.folder / LAST))
        elif self.is_resuming:
            self._resume(asked)
            if self.trainer.is_global_zero and not self.run_folder.has_trained:
                print(f"{self.folder} had already finished, so nothing was trained. A larger budget continues it.")
        else:
            self._start(asked)
        if self.trainer.is_global_zero and self.command != "predict":
            self._print_results()

    def _start(self, asked: str | None) -> None:
        """A folder that has lost last.ckpt may go on from another of its own checkpoints, but not from a stranger's."""
        is_foreign = asked is not None and not Path(asked).resolve().is_relative_to(self.folder.resolve())
        if is_foreign and (self.folder / "results.csv").exists():
            raise InputError(f"{self.folder} has results of its own; start from {asked} in a new folder")
        self._fit(asked)

    def _resume(self, asked: str | None) -> None:
        """From the folder's own checkpoint, also if the run once began from another."""
        last = self.folder / LAST
        began_from = self.run_folder.stored_config().get("ckpt_path")
        if asked and asked != began_from and Path(asked).resolve() != last.resolve():
            raise InputError(f"{self.folder} has its own checkpoint; start from {asked} in a new folder")
        if self.trainer.early_stopping_callbacks and callbacks.SafeCheckpoint.ended_early(read_checkpoint(last)):
            return
        self._fit(last)

    def _fit(self, checkpoint: str | Path | None) -> None:
        torch.set_flush_denormal(True)  # Adam's moments for dead units decay into numbers that a CPU is slow on
        try:
            self.trainer.fit(self.model, datamodule=self.datamodule, ckpt_path=checkpoint)
        finally:
            torch.set_flush_denormal(False)

    def _evaluate(self, checkpoint: Path) -> None:
        if not checkpoint.is_file():
            raise InputError(f"there is no checkpoint at {checkpoint}; run fit first, or give --ckpt_path")
        getattr(self.trainer, self.command)(self.model, datamodule=self.datamodule, ckpt_path=checkpoint)

    def _print_data(self) -> None:
        data = self.datamodule.splits
        print(data.of_denoiser.description(), flush=True)
        if data.origin is not None:
            print(f"The probes use {data.description()}", flush=True)

    def _print_results(self) -> None:
        folder = results_folder(self.trainer)
        table = Results.read(folder).table()
        if len(table):
            print(as_text(latest(table)))
        print(f"Results are in {folder}")


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    for logger in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(logger).setLevel(logging.WARNING)
    for message in _UNFOUNDED_WARNINGS:
        warnings.filterwarnings("ignore", message)
    # Some of Lightning's callbacks have an Enum as a default, which a config must store.
    yaml.SafeDumper.add_multi_representer(Enum, lambda dumper, member: dumper.represent_data(member.value))
    try:
        cli = TrainingCLI(name, arguments)
    except (ValueError, TypeError, *_REFUSALS) as error:  # the Trainer's own checks of its options
        raise InputError(str(error)) from error
    try:
        cli.execute()
    except _REFUSALS as error:
        raise InputError(str(error)) from error
