"""Features as files, for use elsewhere."""

from pathlib import Path

import numpy as np

from diffprobe.evaluation.sweep import Sweep
from diffprobe.files import atomic


def export_features(sweep: Sweep, folder: Path) -> None:
    """One .npz for each level, input and layer, with {train,test}_{features,labels,names} and classes."""
    setting = sweep.setting
    splits = {role: setting.splits[role] for role in ("train", "test") if len(setting.splits[role])}
    shared = {"classes": np.array(list(setting.data.classes), str)}
    for role, split in splits.items():
        names = [split.names[row] if split.names else f"{role}/{row}" for row in split.index.tolist()]
        shared |= {f"{role}_labels": split.targets.numpy(), f"{role}_names": np.array(names, str)}
    for sigma in sweep.sigmas:
        for kind in setting.options.inputs:
            found = {
                role: setting.extractor.extract(split, sigma, kind, sweep.layers) for role, split in splits.items()
            }
            for layer in sweep.layers if setting.ranks.rank == 0 else ():
                features = {f"{role}_features": arrays[layer].numpy() for role, arrays in found.items()}
                with atomic(folder / f"sigma{sigma:.6g}_{kind}_{layer}.npz") as file:
                    np.savez(file, sigma=sigma, **shared, **features)  # type: ignore[arg-type]
