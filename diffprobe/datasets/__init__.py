"""Splits, and readers for every kind of data, in plain torch. The DataModules and the sweep share them."""

from diffprobe.datasets.arrays import read_arrays
from diffprobe.datasets.opening import open_data
from diffprobe.datasets.specs import DataSpec
from diffprobe.datasets.splits import DataSplits, Split

__all__ = ["DataSpec", "DataSplits", "Split", "open_data", "read_arrays"]
