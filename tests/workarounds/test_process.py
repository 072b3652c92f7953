"""The quick exit, in processes that import no torch."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PROGRAM = """
import atexit, sys, threading, time, zipfile
from diffprobe.workarounds.process import exit_without_teardown

class Witness:
    def __del__(self):
        print("torn down")

with exit_without_teardown():
    witness = Witness()
    {}
"""


def run(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return subprocess.run([sys.executable, "-c", PROGRAM.format(line)], capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the exit is Python's own")
@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit(2)", 2), ("sys.exit(143)", 143)])
def test_only_the_teardown_is_left_out(ending, status, monkeypatch):
    thread = "threading.Thread(target=lambda: (time.sleep(0.1), print('thread'))).start()"
    done = run(f"reading = open(sys.executable); atexit.register(print, 'handler'); {thread}; {ending}", monkeypatch)
    assert (done.returncode, done.stdout, done.stderr) == (status, "thread\nhandler\n", "")


@pytest.mark.parametrize("ending", ["raise KeyError('the cause')", "sys.exit('the cause')"])
def test_a_failure_stays_one(ending, monkeypatch):
    done = run(ending, monkeypatch)
    assert done.returncode == 1 and "the cause" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the exit is Python's own")
def test_output_that_a_full_disk_refused_is_no_success(monkeypatch):
    done = run("sys.stdout = open('/dev/full', 'w'); print('results')", monkeypatch)
    assert done.returncode and "No space left" in done.stderr and "Traceback" not in done.stderr


def test_files_that_a_user_left_open_are_whole(monkeypatch):
    run("log = open('log.txt', 'w'); log.write('last line')", monkeypatch)
    run("archive = zipfile.ZipFile('log.zip', 'w'); archive.writestr('log', 'last line')", monkeypatch)
    assert Path("log.txt").read_text() == "last line"
    assert zipfile.Path("log.zip", "log").read_text() == "last line"
