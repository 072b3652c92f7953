"""Settings of the whole process. Only the command line makes them, since a library's caller owns its process."""

import ctypes
import gc
import io
import os
import platform
import sys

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
