"""Features as files, for use elsewhere."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from diffprobe.encoders import Tap
from diffprobe.encoders.readouts import MEAN
from diffprobe.files import atomic, file_name
from diffprobe.runtime.extraction import ForwardPass
from diffprobe.sweeps.job import SweepJob


def export_features(job: SweepJob, folder: Path) -> None:
    """One .npz for each level, input and tap, with {train,test}_{features,labels,names} and classes. Collective."""
    samples = job.context.samples
    extractor = job.context.extractor
    splits = {role: split for role, split in (("train", samples.train), ("test", samples.test)) if len(split)}
    shared: dict[str, Any] = {"classes": np.array(list(samples.data.classes), str)}
    for role, split in splits.items():
        shared[f"{role}_labels"] = split.targets.numpy()
        shared[f"{role}_names"] = np.array(split.sample_names(), str)
    for sigma, kind in product(job.grid.sigmas, job.grid.inputs):
        extracted = {}
        for role, split in splits.items():
            extracted[role] = extractor.extract(ForwardPass(split, sigma, kind == "noisy"), job.grid.taps)
        if not extractor.ranks.is_writer:
            continue
        for tap in job.grid.taps:
            arrays = dict(shared)
            for role, features in extracted.items():
                arrays[f"{role}_features"] = features[tap].numpy()
            if sigma is not None:
                arrays["sigma"] = sigma
            with atomic(folder / _name(sigma, kind, tap, extractor.conditions.name)) as file:
                np.savez(file, **arrays)


def _name(sigma: float | None, kind: str, tap: Tap, condition: str | None) -> str:
    parts = [kind, tap.layer]
    if sigma is not None:
        parts.insert(0, f"sigma{sigma:.6g}")
    if tap.readout != MEAN:
        parts.append(tap.readout.name)
    if condition is not None:
        parts.append(condition)
    return f"{file_name('_'.join(parts))}.npz"
