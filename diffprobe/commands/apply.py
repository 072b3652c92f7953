"""diffprobe apply"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from diffprobe.commands.launching import announce, launch
from diffprobe.commands.parsing import Parser, command_parser
from diffprobe.commands.shared_options import add_devices
from diffprobe.datasets import Split, open_data
from diffprobe.datasets.specs import NAMED
from diffprobe.errors import InputError
from diffprobe.files import atomic
from diffprobe.results.csv_files import write_csv
from diffprobe.sweeps.job import require_fitting_shapes
from diffprobe.sweeps.saved_probe import Probe, open_probe
from diffprobe.user_code import allow_imports_from_working_folder, import_named


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    config = _parser(name).parse_args(arguments)
    out = Path(config.out).expanduser()
    if out.suffix.lower() not in (".csv", ".npz"):
        raise InputError(f"out must be a .csv file for the classes, or an .npz for the features too, not {out}")
    if out.exists():
        raise InputError(f"{out} exists already; choose another file")
    ranks = launch(config)
    network = import_named(config.network) if config.network else None
    probe = open_probe(Path(config.folder).expanduser(), ranks, config.model, network, config.readout)
    as_table = out.suffix.lower() == ".csv"
    if as_table:
        probe.require_classes()
    announce(ranks, probe.record.precision)
    split, truth = _samples(probe, config)
    features = probe.features_of(split)
    if not ranks.is_writer:
        return
    arrays = _arrays(probe, split, features)
    if as_table:
        _write_table(out, arrays)
    else:
        with atomic(out) as file:
            np.savez(file, **arrays)
    print(f"Wrote {len(split):,} samples to {out}")
    if truth and set(truth) <= set(probe.classes):
        print(f"Their accuracy is {(arrays['predicted'] == np.array(truth)).mean():.4g}")


def _samples(probe: Probe, config: Any) -> tuple[Split, list[str]]:
    """With each one's true class, if it is known. Of a named set or an .npz, the test split if there is one."""
    if config.data not in NAMED and Path(config.data).suffix.lower() != ".npz":
        return probe.prepared(config.data), []
    shape = probe.model.shape
    arguments = (
        {"value_range": probe.record.value_range} if probe.record.value_range and config.data not in NAMED else {}
    )
    data = open_data(config.data, probe.model, config.data_root, list(shape[1:]) or None, arguments)
    require_fitting_shapes(data, probe.model, probe.model.provenance.name)
    if data.has_automatic_test:  # the file has no splits, so all of it is meant
        return replace(data.train, index=torch.arange(len(data.train.storage))), []
    split = data.test if len(data.test) else data.train
    return split, [data.classes[label] for label in split.targets.tolist()] if data.classes else []


def _arrays(probe: Probe, split: Split, features: Tensor) -> dict[str, Any]:
    arrays = {"names": np.array(split.sample_names(), str), "features": features.numpy()}
    if probe.classes:
        classes = np.array(probe.classes)
        probabilities = probe.classify(features).numpy()
        arrays |= {"classes": classes, "probabilities": probabilities, "predicted": classes[probabilities.argmax(1)]}
    return arrays


def _write_table(path: Path, arrays: dict[str, Any]) -> None:
    table = pd.DataFrame(arrays["probabilities"], columns=[f"p/{name}" for name in arrays["classes"]])
    table.insert(0, "name", arrays["names"])
    table.insert(1, "predicted", arrays["predicted"])
    write_csv(path, table, "%.6g")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    parser.add_argument("folder", help="the folder that `search` wrote")
    parser.add_argument("--data", required=True, help="an image, a folder or zip of them, an .npz or a named set")
    parser.add_argument("--out", required=True, help="a .csv of classes and probabilities, or an .npz with features")
    parser.add_argument("--data_root", help="where named sets are; by default $DIFFPROBE_DATA")
    parser.add_argument("--model", help="the model's new place, if it has moved")
    parser.add_argument("--network", help="module.Class, if the model's network is not built in")
    parser.add_argument("--readout", help="module.function, if the probe's readout is your own")
    add_devices(parser)
    return parser
