"""Settings of the whole process. Only the command line makes them, since a library's caller owns its process."""

import atexit
import ctypes
import gc
import io
import os
import platform
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """For speed: glibc hands each large activation back to the system, and then faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 96 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


def use_utf8() -> None:
    """In an ASCII locale Python can neither print an accented name nor make a folder of it. Only a restart helps."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def collect_garbage_rarely() -> None:
    """For speed: importing torch and diffusers otherwise spends a second in collections."""
    gc.set_threshold(100_000)


@contextmanager
def exit_without_teardown() -> Iterator[None]:
    """For speed: freeing what torch and Lightning have made takes a fifth of a short run, after its last output.

    It goes around the whole program, before those imports. Exit handlers run in reverse order, so the libraries' own
    come before this one. A program that ends in a traceback is left to Python.
    """
    status: object = "not known"

    def leave() -> None:
        if isinstance(status, int) and sys.platform == "linux" and not _has_file_open_for_writing():
            with suppress(OSError):  # Python's own exit reports output that cannot be written
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    atexit.register(leave)
    try:
        yield
        status = 0
    except SystemExit as stop:
        status = stop.code
        raise


def _has_file_open_for_writing() -> bool:
    """A user's code may count on the teardown to close such a file. A descriptor's link has its permissions."""
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # the listing's own descriptor is closed by now
            if int(link.name) > 2 and link.is_file() and link.lstat().st_mode & stat.S_IWUSR:
                return True
    return False
