"""Processes that do not outlive the one that started them."""

import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Children:
    """However its block ends, by an error or by a signal, each process that still runs is told to save and stop."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.are_stopped = False
        self._environment = environment
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        self._earlier_handlers: dict[int, Any] = {}

    def __enter__(self) -> "Children":
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores a hang-up, and so must this
                    self._earlier_handlers[number] = signal.signal(number, lambda got, frame: sys.exit(128 + got))
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self.are_stopped = True
        for process in self._processes:
            process.terminate()
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def run(self, command: Sequence[str]) -> int:
        """Waits for the command, and returns its exit status. Any thread may call it."""
        with self._lock:
            if self.are_stopped:
                return 128 + signal.SIGTERM
            process = subprocess.Popen(command, env=self._environment, stdout=subprocess.DEVNULL)
            self._processes.append(process)
        return process.wait()
