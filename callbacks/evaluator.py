"""The one owner of a run's evaluation schedule and table."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from diffprobe.callbacks.evaluation import Evaluation
from diffprobe.callbacks.monitors import Scalars
from diffprobe.callbacks.tasks import MapsTask, SamplesTask, SweepTask, Task
from diffprobe.callbacks.trainer_state import averagers_of, callbacks_of, ends_step, ends_training, is_fitting
from diffprobe.callbacks.watchers import Watcher, check_monitors, notify, take_over
from diffprobe.errors import InputError


class Request(Callback):
    """Something to evaluate. Among a Trainer's callbacks, it sees to it that there is an `Evaluator`."""

    def task(self, others: Sequence["Request"]) -> Task:
        """What it asks for. `others` are all requests of the run, which it may read."""
        raise NotImplementedError

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        callbacks = callbacks_of(trainer)
        if not any(isinstance(callback, Evaluator) for callback in callbacks):
            # It comes after any averaging of the weights, so that it sees each step's update.
            callbacks.insert(max(map(callbacks.index, [self, *averagers_of(trainer)])) + 1, Evaluator())


class Evaluator(Callback):
    """Evaluates each request on its schedule, at the end of training, and in `validate` and `test`.

    A run that starts from a trained model is also evaluated at step 0. It sees a snapshot of the module's `denoiser`,
    and leaves the random number generators as they were.

    Args:
        requests: Further requests, besides those among the Trainer's callbacks.
    """

    def __init__(self, requests: Sequence[Request] = ()) -> None:
        self.requests = list(requests)
        self._loaded_step: int | None = None
        self._tasks: list[Task] = []
        self._evaluated_at: dict[Task, int] = {}
        self._evaluation: Evaluation | None = None
        self._watchers: list[Watcher] = []
        self._has_trained = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        requests = self.requests + [callback for callback in callbacks_of(trainer) if isinstance(callback, Request)]
        self._tasks = [request.task(requests) for request in requests]
        self._evaluated_at = {}
        self._evaluation = None
        self._watchers = []
        self._has_trained = False
        self._loaded_step = None

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._loaded_step = checkpoint.get("global_step")  # Lightning restores its own count only to go on training

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._tasks:
            self._evaluation = Evaluation(trainer, self._tasks)
        check_monitors(trainer, self._evaluation.names.monitored() if self._evaluation else {})

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_trained = True
        if self._evaluation is not None:
            self._drop_rows_of_lost_steps(trainer, self._evaluation)
            self._watchers = take_over(trainer, self._evaluation.names.monitored())

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        has_just_resumed = trainer.global_step > 0 and not self._evaluated_at
        if has_just_resumed:  # the run may have been stopped inside this step's evaluation
            self._evaluate(trainer, self._due(trainer))
        elif trainer.global_step == 0 and self._evaluation is not None and self._evaluation.started_trained:
            self._evaluation.forget_present_step()  # an earlier attempt may have started from other weights
            self._evaluate(trainer, self._tasks)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if ends_step(trainer, batch_idx):
            self._evaluate(trainer, self._tasks if ends_training(trainer) else self._due(trainer))

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._watchers = []
        if self._evaluation is not None and self._has_trained and averagers_of(trainer):
            self._evaluation.forget_present_step()  # the last update of the average may have come after it
            self._evaluated_at = {}
        self._finish(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not is_fitting(trainer):
            self.on_test_end(trainer, pl_module)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._tasks:
            self._evaluation = Evaluation(trainer, self._tasks, self._loaded_step)
            self._finish(trainer)

    def _due(self, trainer: Trainer) -> list[Task]:
        return [task for task in self._tasks if task.schedule.is_due(trainer)]

    def _was_finished_before(self, trainer: Trainer) -> bool:
        return is_fitting(trainer) and not self._has_trained

    def _finish(self, trainer: Trainer) -> None:
        if self._evaluation is not None:
            self._evaluate(trainer, self._tasks)
            self._evaluation.export(only_if_missing=self._was_finished_before(trainer))

    def _evaluate(self, trainer: Trainer, due: Sequence[Task]) -> None:
        if self._evaluation is None or not due:
            return
        step = trainer.global_step
        tasks = [task for task in due if self._evaluated_at.get(task) != step]
        sweep_tasks = [task for task in tasks if isinstance(task, SweepTask)]
        if sweep_tasks:
            self._publish(trainer, self._evaluation.measure(sweep_tasks, self._was_finished_before(trainer)))
        for task in tasks:
            if isinstance(task, SamplesTask):
                self._evaluation.draw_samples(task, only_if_missing=self._was_finished_before(trainer))
            elif isinstance(task, MapsTask):
                self._evaluation.draw_maps(task, only_if_missing=self._was_finished_before(trainer))
            self._evaluated_at[task] = step

    def _publish(self, trainer: Trainer, scalars: Scalars) -> None:
        """Hands new values to Lightning's monitors and loggers."""
        values = scalars.monitored | scalars.shown
        if not values or self._evaluation is None:
            return
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in scalars.monitored.items()})
        for logger in trainer.loggers:
            logger.log_metrics(values, step=self._evaluation.step)
        notify(self._watchers, trainer, scalars.monitored)

    def _drop_rows_of_lost_steps(self, trainer: Trainer, evaluation: Evaluation) -> None:
        """Later rows come from steps that the checkpoint does not hold, which are about to be trained again."""
        had_later_rows = evaluation.results.drop_after(evaluation.model_name, trainer.global_step)
        if had_later_rows and trainer.global_step == 0:
            raise InputError(
                f"{evaluation.folder} holds results of an earlier {evaluation.model_name}, and no checkpoint to go on "
                "from; choose another default_root_dir, or delete its results.csv"
            )
