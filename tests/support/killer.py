"""A callback that signals its own process at the moment that $KILL names, as signal:moment:rank."""

import os
import signal
from pathlib import Path

import torch
from lightning.pytorch import Callback

from diffprobe.sweeps import executor


class Killer(Callback):
    def on_train_start(self, trainer, module):
        name, self.moment, rank = os.environ.get("KILL", "::-1").split(":")
        self.fire = lambda: trainer.global_rank == int(rank) and os.kill(os.getpid(), getattr(signal, name))
        save, score = torch.save, executor._score_cell

        def interrupted_save(content, file, **options):
            if self.moment == "save" and not options and trainer.global_step == 9:
                file.write(b"half a checkpoint")
                file.flush()
                self.fire()
                file.seek(0)
            save(content, file, **options)

        def interrupted_score(*arguments):
            if self.moment == "evaluation" and trainer.global_step == 8:
                self.fire()
            return score(*arguments)

        torch.save, executor._score_cell = interrupted_save, interrupted_score

    def on_before_backward(self, trainer, module, loss):
        if self.moment == "epoch" and trainer.global_step == 6:
            self.fire()
        with Path(f"draws{trainer.global_rank}.txt").open("a") as file:
            print(float(torch.rand(1)), file=file)
