"""Runs the command in a process that is forked with its libraries loaded, since they take most of a short run.

The ranks that it starts import everything themselves. Such processes share one hash seed, so compare their results with
those of `helpers.start` or of the test's own process.
"""

import multiprocessing
import os
import runpy
import sys

import helpers

LIBRARIES = ["lightning.pytorch.cli", "pandas", "torch.utils.tensorboard"]


def start_warm(*arguments, **environment):
    """As `helpers.start`. Forking after torch has been imported is safe only on Linux."""
    if sys.platform != "linux":
        return helpers.start(*arguments, **environment)
    return _WarmProcess([*map(str, arguments)], os.environ | environment)


class _WarmProcess:
    """The part of `Popen` that `helpers.finish` uses."""

    def __init__(self, arguments, environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(LIBRARIES)
        self._output, writer = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(arguments, environment, writer))
        with writer:
            self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout):
        output = b""
        while True:
            if not self._output.poll(timeout):
                raise TimeoutError(output)
            chunk = os.read(self._output.fileno(), 2**16)
            if not chunk:
                self._process.join(timeout)
                return output.decode(), None
            output += chunk

    def kill(self):
        self._process.kill()


def _run(arguments, environment, writer):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(writer.fileno(), 1)
    os.dup2(writer.fileno(), 2)
    sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1)  # the server's streams take their files to be seekable
    sys.argv[1:] = arguments
    runpy.run_module("diffprobe", run_name="__main__", alter_sys=True)
