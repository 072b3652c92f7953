"""Times a process, and says how two timings compare."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Measured:
    """`value` is a result of the job, by which two contenders can be seen to agree."""

    seconds: float
    megabytes: float
    value: float = 0.0


@dataclass(frozen=True)
class Comparison:
    """A line of the table. `agree` is whether the two results are the same within the job's tolerance."""

    job: str
    peer: str
    ours: Measured
    theirs: Measured
    agree: bool

    def as_markdown(self) -> str:
        cells = [
            self.job,
            self.peer.strip(),
            f"{self.ours.seconds:.3g} s",
            f"{self.theirs.seconds:.3g} s",
            f"{self.theirs.seconds / self.ours.seconds:.2f}x",
            f"{self.ours.megabytes:.0f} / {self.theirs.megabytes:.0f}",
            f"{self.ours.value:.6g} / {self.theirs.value:.6g}{'' if self.agree else ' DISAGREE'}",
        ]
        return f"| {' | '.join(cells)} |"


@contextmanager
def timed(into: dict[str, float]) -> Iterator[None]:
    """Puts the block's time under `seconds`."""
    start = time.perf_counter()
    yield
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    into["seconds"] = time.perf_counter() - start


def peak_megabytes(usage: Any) -> float:
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_python(*arguments: str, environment: dict[str, str] | None = None) -> tuple[Measured, str]:
    """A Python process's whole time and peak memory, and its output."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, *arguments]
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{errors.read()}")
        output.seek(0)
        return Measured(seconds, peak_megabytes(usage)), output.read()


def run_case(name: str, **arguments: Any) -> Measured:
    """One function of `benchmarks.cases`. Its time and memory are the whole process's, unless it reports its own."""
    whole, output = run_python("-m", "benchmarks.cases", name, json.dumps(arguments))
    result = json.loads(output.splitlines()[-1])
    return Measured(result.get("seconds", whole.seconds), result.get("megabytes", whole.megabytes), result["value"])
