"""Runs each job with diffprobe and with its peer in turn, checks that they agree, and prints a table."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.jobs import (
    Settings,
    alignment,
    distances,
    large_probes,
    molrg,
    probes,
    real_probes,
    segmentation,
    segmentation_memory,
    sweeps,
    time_to_loss,
    training,
)
from benchmarks.measuring import DEVICE, run_python
from benchmarks.searches import search, search_against_hooks, search_cifar100, search_flowers
from benchmarks.workarounds import workarounds
from diffprobe.datasets.named import data_root
from diffprobe.runtime.devices import device_name, has_fast_bf16

DEFAULT_JOBS = {job.__name__: job for job in (sweeps, probes, training, molrg, distances, alignment, segmentation)}
LONG_JOBS = (large_probes, real_probes, time_to_loss, segmentation_memory, workarounds)
SEARCH_JOBS = (search, search_flowers, search_cifar100, search_against_hooks)
JOBS = DEFAULT_JOBS | {job.__name__: job for job in (*LONG_JOBS, *SEARCH_JOBS)}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(DEFAULT_JOBS))
    parser.add_argument("--images", type=int, default=1500, help="in the sweep")
    parser.add_argument("--levels", type=int, default=1, help="how many times each probe job is repeated")
    parser.add_argument("--no_compile", action="store_true", help="skip the peers' torch.compile, which takes minutes")
    return parser.parse_args()


def _switches(with_compile: bool) -> list[str]:
    switches = [""]
    if has_fast_bf16(DEVICE):  # where it is emulated, it only slows the peer down
        switches.append("bf16")
    if with_compile:
        switches.append(f"{switches[-1]} compile".strip())
    return switches


def main() -> None:
    options = _options()
    settings = Settings(_switches(not options.no_compile), options.images, options.levels)
    bf16 = "with bf16" if has_fast_bf16(DEVICE) else "no bf16"
    print(f"{device_name(DEVICE)}, {torch.get_num_threads()} threads, {bf16}, torch {torch.__version__}\n")
    print("| Job | Peer | diffprobe | Peer | Speed-up | Peak MB | Results |\n|---|---|---|---|---|---|---|")
    all_agree = True
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DIFFPROBE_DATA"] = str(data_root())
        os.environ["DIFFPROBE_CACHE"] = folder
        os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
        os.chdir(folder)
        for job in options.jobs:
            for comparison in JOBS[job](settings):
                print(comparison.as_markdown(), flush=True)
                all_agree = all_agree and comparison.agree
        help_time, _ = run_python("-m", "diffprobe", "--help")
        print(f"\ndiffprobe --help: {help_time.seconds:.2f} s")
    if not all_agree:
        sys.exit("some results disagree")


if __name__ == "__main__":
    main()
