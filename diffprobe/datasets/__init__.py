"""Readers for every kind of data, in plain torch. The DataModules and the `sweep` command share them."""

from diffprobe.datasets.arrays import read_arrays
from diffprobe.datasets.catalog import DataSpec, open_data

__all__ = ["DataSpec", "open_data", "read_arrays"]
