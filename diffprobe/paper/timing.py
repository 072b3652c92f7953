"""The time that a `figure` command takes by the clock, over all the calls that it needs to finish."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from diffprobe.errors import RunError, reading
from diffprobe.files import digest, write_json

_SECONDS_BETWEEN_SAVES = 10.0  # the most that a kill takes off the time


@contextmanager
def timed(path: Path, jobs: Sequence[str], finished_jobs: Sequence[str], hardware: str) -> Iterator[None]:
    """Keeps the block's time in `path`. A call with no job left to do leaves a finished record as it is."""
    earlier = _read(path)
    if earlier.get("work") != digest(jobs):
        earlier = {}
    if earlier.get("finished") and len(finished_jobs) == len(jobs):
        yield
        return
    if not earlier or earlier["finished"]:
        counts = {"jobs": len(jobs), "jobs_done_before": len(finished_jobs)}
        earlier = {"seconds": 0.0, "calls": 0, **counts, "hardware": [], "work": digest(jobs)}
    record = earlier | {"calls": earlier["calls"] + 1, "hardware": sorted({*earlier["hardware"], hardware})}
    with _stopwatch(path, record):
        yield


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with reading(path):
        return dict(json.loads(path.read_bytes()))


@contextmanager
def _stopwatch(path: Path, record: dict[str, Any]) -> Iterator[None]:
    """Adds to the record's seconds, and saves it as it goes."""
    start = time.monotonic()
    has_ended = Event()

    def save(finished: bool) -> None:
        seconds = round(record["seconds"] + time.monotonic() - start, 1)
        write_json(path, record | {"seconds": seconds, "finished": finished})

    def keep_saving() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_SAVES):
            with suppress(RunError):  # the last save reports it
                save(finished=False)

    save(finished=False)
    saver = Thread(target=keep_saving, daemon=True)
    saver.start()
    succeeded = False
    try:
        yield
        succeeded = True
    finally:
        has_ended.set()
        saver.join()
        save(finished=succeeded)
