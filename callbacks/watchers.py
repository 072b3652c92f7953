"""Lightning's callbacks that monitor a value: EarlyStopping and ModelCheckpoint."""

from collections.abc import Collection

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from diffprobe.callbacks.progress import TrainingLoss
from diffprobe.callbacks.trainer_state import callbacks_of
from diffprobe.errors import InputError, listed
from diffprobe.workarounds.lightning_internals import look_now, silence

Watcher = EarlyStopping | ModelCheckpoint


def _watchers_of(trainer: Trainer) -> list[Watcher]:
    return [each for each in callbacks_of(trainer) if isinstance(each, Watcher) and each.monitor]


def check_monitors(trainer: Trainer, modes: dict[str, str | None]) -> None:
    """`modes` has the values that the evaluator will give, each with min or max if it has a better direction."""
    known = list(modes)
    if any(isinstance(callback, TrainingLoss) for callback in callbacks_of(trainer)):
        known.insert(0, "train_loss")
    own_series = {_series_of(name) for name in modes}
    for watcher in _watchers_of(trainer):
        name = str(watcher.monitor)
        kind = type(watcher).__name__
        if name not in known and (_series_of(name) in own_series or not _may_log_other_values(trainer)):
            raise InputError(f"{kind} monitors {name}, which this run does not give; choose from {listed(known)}")
        if modes.get(name) not in (None, watcher.mode):
            raise InputError(f"{kind} would prefer the worst {name}; set its mode to {modes[name]}")


def _may_log_other_values(trainer: Trainer) -> bool:
    owners = [trainer.lightning_module, *callbacks_of(trainer)]
    return any(type(owner).__module__.partition(".")[0] not in ("diffprobe", "lightning") for owner in owners)


def take_over(trainer: Trainer, names: Collection[str]) -> list[Watcher]:
    """Those that watch one of these values. From now on they look only when it is new, and so at its own weights."""
    watchers = [watcher for watcher in _watchers_of(trainer) if watcher.monitor in names]
    for watcher in watchers:
        silence(watcher)
    return watchers


def notify(watchers: list[Watcher], trainer: Trainer, new_names: Collection[str]) -> None:
    for watcher in watchers:
        if watcher.monitor in new_names:
            look_now(watcher, trainer)


def _series_of(scalar: str) -> str:
    return scalar.partition("/")[0]
