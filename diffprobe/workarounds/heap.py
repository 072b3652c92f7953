"""For memory: a few small results that outlive large arrays keep glibc from reusing those arrays' space."""

import ctypes
import platform


def return_freed_memory() -> None:
    """Without it, the segmentation probes of 26 layers take 0.8 GB more than one does."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
