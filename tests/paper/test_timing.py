import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from diffprobe.paper import timing

RECORD = Path("times/figure.json")


def record():
    return json.loads(RECORD.read_text())


@pytest.fixture
def call(monkeypatch):
    """A command that takes so many seconds on a clock that stands still otherwise."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)

    def run(seconds, jobs="abc", done="", stopped=False, hardware="a CPU"):
        clock.now += 1000  # time between the calls does not count
        with timing.timed(RECORD, list(jobs), list(done), hardware):
            clock.now += seconds
            if stopped:
                raise SystemExit(143)

    return run


def test_a_resumed_command_adds_to_its_time(call):
    with pytest.raises(SystemExit):
        call(40, done="a", stopped=True)
    assert (record()["seconds"], record()["finished"]) == (40, False)
    call(25, done="ab", hardware="a GPU")
    expected = {"seconds": 65, "calls": 2, "jobs": 3, "jobs_done_before": 1, "finished": True}
    assert expected.items() <= record().items() and record()["hardware"] == ["a CPU", "a GPU"]


def test_a_call_with_nothing_to_do_keeps_the_time(call):
    call(40)
    call(1, done="abc")
    assert (record()["seconds"], record()["calls"]) == (40, 1)


def test_other_jobs_or_deleted_ones_start_the_clock_anew(call):
    with pytest.raises(SystemExit):
        call(40, stopped=True)
    call(25, jobs="xy")
    assert (record()["seconds"], record()["jobs"]) == (25, 2)
    call(7, jobs="xy", done="x")
    assert (record()["seconds"], record()["jobs_done_before"]) == (7, 1)


def test_the_time_is_on_disk_while_the_command_runs(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS_BETWEEN_SAVES", 0.02)
    deadline = time.monotonic() + 30
    with timing.timed(RECORD, ["a"], [], "a CPU"):
        while record()["seconds"] < 0.2 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert record()["seconds"] >= 0.2 and not record()["finished"]
