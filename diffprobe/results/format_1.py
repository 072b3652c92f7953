"""The migration of results from format 1.

Its rows did not say how they were measured. That is taken from the folder's manifest, and left empty where the
manifest does not settle it.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from diffprobe.files import digest
from diffprobe.metrics import CurveMetric, Metric, ModelMetric
from diffprobe.metrics.catalog import METRICS
from diffprobe.results.table import Row, cell_text, grid_cell, metric_columns, row_key

Protocol = dict[str, Any]

_IDENTITY = ("model", "dataset", "subset_size", "seed", "step", "sigma", "layer", "input", "metric")
_PROBE_SETTINGS = ("probe_size", "test_size", "shots", "label_noise")
_LABEL_NOISE_AS_DATASET = re.compile(r"(\d+)% wrong labels")


def has_its_header(table: pd.DataFrame) -> bool:
    return "readout" not in table.columns


def migrate(rows: list[Row], manifest: dict[str, Any], replicates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Brings the rows to format 2 in place, and returns their replicates under their new keys."""
    protocols = _protocols(manifest)
    old_keys = [_key(row) for row in rows]
    curves: dict[str, list[Row]] = {}
    for row in rows:
        metric = METRICS[row["metric"]]() if row["metric"] in METRICS else _unknown_metric(row["metric"])
        if isinstance(metric, CurveMetric):
            curves.setdefault(_key(row | {"sigma": None}), []).append(row)
        row.update(_new_columns(row, metric, protocols))
    for curve in curves.values():
        for row in curve:
            row["grid"] = grid_cell(sorted(member["sigma"] for member in curve))
    return {row_key(row): replicates[key] for row, key in zip(rows, old_keys, strict=True) if key in replicates}


def _key(row: Row) -> str:
    return digest([cell_text(row[name]) or None for name in _IDENTITY])[:16]


def _unknown_metric(name: str) -> Metric:
    """One that somebody had added to the package."""
    metric = Metric()
    metric.name = name
    metric.is_share = "accuracy" in name
    return metric


def _new_columns(row: Row, metric: Metric, protocols: list[Protocol]) -> Row:
    columns = metric_columns(metric)
    settings = ["precision", *metric.options()]
    if not isinstance(metric, ModelMetric):
        settings += _PROBE_SETTINGS

    noise = _LABEL_NOISE_AS_DATASET.fullmatch(row["dataset"])
    noisy_protocols = [p for p in protocols if noise and round(100 * p["label_noise"]) == int(noise[1])]
    if any(protocol.get("dataset") not in (None, row["dataset"]) for protocol in noisy_protocols):
        protocols = noisy_protocols
        settings.append("dataset")

    candidates = _candidates(row, metric, protocols)
    for name in settings:
        values = {protocol.get(name) for protocol in candidates}
        columns[name] = values.pop() if len(values) == 1 else None
    if "dataset" in columns and columns["dataset"] is None:
        del columns["dataset"]
    if row["model"].startswith(("baseline/pixels", "theory/")):
        columns["precision"] = "32"
    columns["readout"] = None if pd.isna(row["layer"]) else "mean"
    return columns


def _protocols(manifest: dict[str, Any]) -> list[Protocol]:
    """A sweep has one, a run has one for each callback, and a figure has those of its sweeps and runs."""
    sources = [manifest.get("protocol"), manifest.get("callbacks"), *manifest.get("protocols", {}).values()]
    protocols = []
    for source in filter(None, sources):
        if "weights" in source:
            protocols.append(source)
            continue
        for callback in source.values():
            protocols.append(
                callback | {"probe_size": callback["train_samples"], "test_size": callback["test_samples"]}
            )
    return protocols


def _candidates(row: Row, metric: Metric, protocols: list[Protocol]) -> list[Protocol]:
    """The protocols that can have made a row. Figures rename models and data, so a name only serves as a hint."""
    candidates = [protocol for protocol in protocols if _could_have_made(protocol, row, metric)]
    hints: list[Callable[[Protocol], bool]] = [
        lambda protocol: row["metric"] in protocol.get("metrics", ()),
        lambda protocol: row["dataset"] == protocol.get("dataset"),
        lambda protocol: row["model"] == protocol.get("model"),
    ]
    for hint in hints:
        candidates = list(filter(hint, candidates)) or candidates
    return candidates


def _could_have_made(protocol: Protocol, row: Row, metric: Metric) -> bool:
    if row["seed"] != protocol["seed"]:
        return False
    if metric.split == "test" and not pd.isna(row["n"]) and row["n"] != protocol["test_size"]:
        return False
    if pd.isna(row["sigma"]):
        return True
    if protocol.get("timesteps"):
        return row["timestep"] in protocol["timesteps"]
    if protocol.get("sigmas"):
        return any(math.isclose(row["sigma"], sigma, rel_tol=1e-3) for sigma in protocol["sigmas"])
    return True
